import { dirname, join, relative } from "node:path";
import { Failure, InputError, ignoreError } from "../../errors.js";
import { getOrInsert, groupBy } from "../../group-by.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { type FileEdit, type ObjectChange, under } from "./edit.js";
import { isMap, type Path, valueAt, walkValues } from "./fields.js";
import { type Kustomization, outermost, readKustomization, renderKustomization } from "./kustomization.js";
import { plainValues } from "./parse.js";
import { canMerge, jsonPatch, mergeInto, mergePatch, patchTarget } from "./patches.js";
import { diffValues, findMismatch, mayBeOrigin, objectTitle, traceOrigins, valueFor } from "./proof.js";
import { CannotRender, type RenderOptions } from "./renderers.js";
import { ancestors, contains, gitRoot, isKustomization, type Repository } from "./repository.js";
import type { FileChange, Source } from "./source.js";

/** The kustomizations of a repository: renders them, and edits one without touching another. */
export class Overlays {
  readonly #read = new Map<string, Promise<Kustomization>>();
  readonly #sources = new Set<string>();

  constructor(
    private readonly repository: Repository,
    private readonly options: RenderOptions,
  ) {}

  read(folder: string): Promise<Kustomization> {
    return getOrInsert(this.#read, folder, () => readKustomization(folder, this.repository, this.options));
  }

  async source(overlay: Kustomization): Promise<Source> {
    const objects = await this.#render(overlay);
    this.#sources.add(overlay.folder);
    return {
      name: this.repository.name(overlay.folder),
      file: overlay.file,
      objects,
      locate: (object) => this.#locate(overlay, object),
      place: (changes) => this.#place(overlay, objects, changes),
    };
  }

  /** Renders files, kustomizations and components under some patches, as a Flux Kustomization does. */
  async renderTogether(
    { resources, components, patches }: { resources: string[]; components: string[]; patches: object[] },
    edits: ReadonlyMap<string, FileEdit>,
  ): Promise<KubeObject[]> {
    const folder = "/.sendan";
    const plain = resources.filter((path) => !isKustomization(path));
    const parts = await Promise.all(
      [...resources.filter(isKustomization), ...components].map((path) => this.read(path)),
    );
    const fromFolder = (path: string) => relative(folder, path);
    const whole = {
      folder,
      file: join(folder, "kustomization.yaml"),
      text: JSON.stringify({ resources: resources.map(fromFolder), components: components.map(fromFolder), patches }),
      files: new Map([
        ...plain.map((file) => [file, { role: "resource", namedIn: folder }] as const),
        ...parts.flatMap(({ files }) => [...files]),
      ]),
      links: new Map(parts.flatMap(({ links }) => [...links])),
      charts: parts.some(({ charts }) => charts),
      problem: parts.find(({ problem }) => problem)?.problem,
    };
    return renderKustomization(whole, this.repository, this.options, edits);
  }

  /** The kustomizations of a file's repository that read it, at any depth. */
  async readingFile(file: string): Promise<Kustomization[]> {
    return (await this.#around(dirname(file))).filter(({ files }) => files.has(file));
  }

  /** Fails if an edit would reach an environment that was not measured. `changed` are the objects that are meant. */
  async checkOthers(edits: ReadonlyMap<string, FileEdit>, changed: readonly KubeObject[]): Promise<void> {
    const meant = new Set(changed.map(objectTitle));
    for (const [file, { path }] of edits) {
      if (!gitRoot(dirname(file)) && !ancestors(dirname(file)).some(isKustomization)) continue;
      const users = await this.readingFile(file);
      // Kustomizations that only gather the folders below them are one environment.
      if (users.every(({ folder }) => contains(folder, file))) continue;
      const reached: { folder: string; isSame: boolean }[] = [];
      for (const user of outermost(users)) {
        const { folder } = user;
        if (this.#sources.has(folder)) continue;
        const titles = await this.#changedBy(user, edits).catch((error) => {
          if (!(error instanceof CannotRender)) throw error;
          const name = this.repository.name(folder);
          throw new Failure(
            `${name} builds on ${path} too, and cannot be checked, so nothing was written: ${error.message}`,
          );
        });
        if (titles.length > 0) reached.push({ folder, isSame: titles.every((title) => meant.has(title)) });
      }
      // A single kustomization that passes the same objects on unchanged is not another environment.
      const isDeployed = outermost(users).some(({ folder }) => this.#sources.has(folder));
      if (reached.length <= (isDeployed ? 0 : 1) && reached.every(({ isSame }) => isSame)) continue;
      const names = reached.map(({ folder }) => this.repository.name(folder)).join(", ");
      throw new InputError(
        `${path} is shared: an edit there would change ${names}. Nothing was written. Pass the overlay that was measured with -f.`,
      );
    }
  }

  async #changedBy(user: Kustomization, edits: ReadonlyMap<string, FileEdit>): Promise<string[]> {
    const before = await this.#render(user);
    const after = await this.#render(user, edits);
    const changed = diffValues(before, after).map(({ path: [index] }) => before[Number(index)]);
    return changed.map((object) => (object ? objectTitle(object) : ""));
  }

  #render(overlay: Kustomization, edits?: ReadonlyMap<string, FileEdit>): Promise<KubeObject[]> {
    return renderKustomization(overlay, this.repository, this.options, edits);
  }

  async #around(folder: string): Promise<Kustomization[]> {
    const { kustomizations } = await this.repository.around(folder);
    return Promise.all(kustomizations.map((each) => this.read(each)));
  }

  async #locate(overlay: Kustomization, { kind, metadata }: KubeObject): ReturnType<Source["locate"]> {
    let best = { path: this.repository.name(overlay.file), line: undefined as number | undefined, name: "" };
    for (const [file, { role }] of overlay.files) {
      if (role !== "resource" || !(await this.repository.mayHold(file, [String(kind)]))) continue;
      const { path, objects } = await this.repository.file(file);
      for (const [object, { line }] of objects) {
        const { name } = object.metadata;
        if (object.kind === kind && metadata.name.includes(name) && name.length > best.name.length)
          best = { path, line, name };
      }
    }
    return { path: best.path, line: best.line };
  }

  /** A value is changed where the overlay sets it. Otherwise it joins a patch of the overlay's, or gets a new one. */
  async #place(overlay: Kustomization, objects: KubeObject[], changes: readonly ObjectChange[]): Promise<FileChange[]> {
    const render = async (edits: FileChange[]) => this.#render(overlay, await this.repository.edit(edits));
    const documents = await this.#ownDocuments(overlay, changes);
    const slots = documents
      .flatMap(({ file, path, value }) => [...walkValues(value, path)].map((part) => ({ file, ...part })))
      .filter(mayBeOrigin(changes));
    const origins = await traceOrigins(objects, changes, slots, (marked) =>
      render(marked).catch(ignoreError(CannotRender)),
    );
    const inPlace = [...origins].flatMap(([change, { slot, exclusive }]) =>
      exclusive ? { ...slot, value: valueFor(slot, change) } : [],
    );
    const rest = changes.filter((change) => !origins.get(change)?.exclusive);
    const { documents: settings } = await this.repository.file(overlay.file);
    const patched = (left: readonly ObjectChange[], merge: boolean): FileChange[] =>
      [...groupBy(left, ({ object }) => object)].map(([object, group], index) => ({
        file: overlay.file,
        path: [settings.findIndex(isMap), "patches", [overlay.settings.patches ?? []].flat().length + index],
        value: (merge && group.every(canMerge) ? mergePatch : jsonPatch)(overlay, object, group),
      }));
    const { joined, left } = joinDocuments(overlay, documents, rest);
    const attempts = [
      [...inPlace, ...joined, ...patched(left, true)],
      [...inPlace, ...patched(rest, false)],
      patched(changes, false),
    ];
    let mismatch: string | undefined;
    for (const attempt of attempts) {
      try {
        const after = await render(attempt);
        mismatch = findMismatch(objects, changes, after, overlay.charts ? await this.#render(overlay) : objects);
        if (!mismatch) return attempt;
      } catch (error) {
        if (!(error instanceof Failure)) throw error;
        mismatch = error.message.replace(/\.$/, "");
      }
    }
    const name = this.repository.name(overlay.folder);
    throw new Failure(`${name}: ${mismatch}. Nothing was written. Set it by hand, or size the others with --workload.`);
  }

  /** The documents and inline patches that only this overlay reads. A base's never count, even with no other user. */
  async #ownDocuments(overlay: Kustomization, changes: readonly ObjectChange[]): Promise<FileChange[]> {
    const unrelated = (await this.#around(overlay.folder)).filter(
      ({ folder, folders }) => !overlay.folders.has(folder) && !folders.has(overlay.folder),
    );
    const kinds = [...new Set(changes.map(({ object }) => String(object.kind)))];
    const documents: FileChange[] = [];
    for (const [file, { role, namedIn }] of overlay.files) {
      if (role === "data" || role === "secrets" || unrelated.some(({ files }) => files.has(file))) continue;
      const { folders, settings } = await this.read(namedIn);
      const isOverlay = settings.kind !== "Component" && [...folders].some((folder) => !contains(namedIn, folder));
      if (!contains(overlay.folder, file) && !(isOverlay && contains(namedIn, file))) continue;
      if (role === "resource" && !(await this.repository.mayHold(file, kinds))) continue;
      for (const [index, value] of (await this.repository.file(file)).documents.entries()) {
        documents.push({ file, path: [index], value });
        if (role !== "resource") documents.push(...inlinePatches(value, [index]).map((patch) => ({ file, ...patch })));
      }
    }
    return documents;
  }
}

function inlinePatches(root: unknown, at: Path): { path: Path; value: unknown }[] {
  return [...walkValues(root, at)].flatMap(({ path, value }) => {
    const isPatch = typeof value === "string" && (path.at(-1) === "patch" || path.at(-2) === "patchesStrategicMerge");
    return isPatch ? plainValues(value).map((document, index) => ({ path: [...path, index], value: document })) : [];
  });
}

/** Adds each change to the last of the overlay's documents that is about its object, if there is one. */
function joinDocuments(
  overlay: Kustomization,
  documents: readonly FileChange[],
  changes: readonly ObjectChange[],
): { joined: FileChange[]; left: ObjectChange[] } {
  const title = (value: unknown) => `${valueAt(value, ["kind"])} ${valueAt(value, ["metadata", "name"])}`;
  const named = groupBy(structuredClone(documents), ({ value }) => title(value));
  const joined: FileChange[] = [];
  const left: ObjectChange[] = [];
  for (const change of changes) {
    const { kind, name, namespace } = patchTarget(overlay, change.object);
    const document = named
      .get(`${kind} ${name}`)
      ?.findLast(({ value }) => !namespace || (valueAt(value, ["metadata", "namespace"]) ?? namespace) === namespace);
    // Where lists are not merged, the document must already have the item.
    const item = change.path.slice(0, change.path.findLastIndex((key) => typeof key === "number") + 1);
    if (document && (canMerge(change) || valueAt(document.value, item))) {
      const added = mergeInto(document.value, change);
      joined.push(...under(document.path, added).map((assignment) => ({ ...assignment, file: document.file })));
    } else left.push(change);
  }
  return { joined, left };
}
