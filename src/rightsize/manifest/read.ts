import { dirname } from "node:path";
import { InputError, ignoreError } from "../../errors.js";
import { groupBy } from "../../group-by.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { byName } from "../lookup.js";
import { findPolicies } from "../policies.js";
import { findWorkloads } from "../workloads.js";
import { findDoubtful, findUnreadAutoscalers, refuseNamesakes } from "./ambiguity.js";
import { Charts } from "./chart.js";
import { Deployers, isDeployer } from "./deployers.js";
import type { FileEdit, ObjectChange } from "./edit.js";
import type { Skipped } from "./file.js";
import { chartNames, declaresReleases } from "./gitops.js";
import { type Inputs, sortInputs } from "./inputs.js";
import type { Kustomization } from "./kustomization.js";
import { Overlays } from "./overlay.js";
import { objectTitle } from "./proof.js";
import { type ReleaseOptions, Releases } from "./releases.js";
import { CannotRender } from "./renderers.js";
import { gitRoot, Repository } from "./repository.js";
import { type FileChange, fileSource, type Source } from "./source.js";

export interface ReadOptions extends ReleaseOptions {
  /** The names of the workloads that are to be sized. Without it, all. */
  workload?: readonly string[];
}

export interface Manifests {
  /** Every Kubernetes object, as kustomize and Helm render it, with Lists opened. */
  objects: KubeObject[];
  skipped: Skipped[];
  /** The new text of the files that keep these values. Fails unless nothing else would change. Writes nothing. */
  edit(changes: readonly ObjectChange[]): Promise<FileEdit[]>;
}

/** Reads files, kustomizations and charts, and those anywhere in folders. */
export async function readManifests(paths: readonly string[], options: ReadOptions = {}): Promise<Manifests> {
  const repository = new Repository();
  const overlays = new Overlays(repository, options);
  const inputs = await sortInputs(paths, repository, overlays);
  const deployers = new Deployers(repository, overlays);
  const reader = new ManifestReader(inputs, repository, overlays, options);
  await reader.read(deployers);
  const { owners, skipped } = reader;
  const objects = [...owners.keys()].filter((object) => object.metadata.name && !reader.rendered.has(object));

  const edit = async (changes: readonly ObjectChange[]) => {
    const inFiles: FileChange[] = [];
    const changed: KubeObject[] = [];
    // A release's changes become changes to the object that declares it, which the next round places.
    for (let round = changes; round.length > 0; ) {
      const next: ObjectChange[] = [];
      for (const [source, group] of groupBy(round, ({ object }) => owners.get(object))) {
        if (!source) throw new Error("a change was advised for an object that is not in the manifests");
        for (const { object } of group) changed.push(object);
        if (source.declaredBy) changed.push(source.declaredBy);
        for (const placement of await source.place(group)) {
          if ("file" in placement) inFiles.push(placement);
          else next.push(placement);
        }
      }
      round = next;
    }
    const edits = await repository.edit(inFiles);
    await overlays.checkOthers(edits, changed);
    // Outside Git, the folders around a file may be anything. They are searched only if Flux or Argo CD is in use.
    const usesGitOps = [...owners.keys()].some(isDeployer);
    const mayBeDeployed = (file: string) => usesGitOps || gitRoot(dirname(file));
    for (const file of [...edits.keys()].filter(mayBeDeployed)) await deployers.checkSingle(file);
    const inputFiles = new Set(changed.flatMap((object) => owners.get(object)?.file ?? []));
    await deployers.checkOverrides([...edits.keys(), ...inputFiles].filter(mayBeDeployed), changed, edits);
    return [...edits.values()];
  };
  return { objects, skipped, edit };
}

class ManifestReader {
  readonly owners = new Map<KubeObject, Source>();
  /** The HelmReleases and Applications whose own objects have taken their place. */
  readonly rendered = new Set<KubeObject>();
  readonly skipped: Skipped[];
  readonly #passedOver: KubeObject[] = [];

  constructor(
    private readonly inputs: Inputs,
    private readonly repository: Repository,
    private readonly overlays: Overlays,
    private readonly options: ReadOptions,
  ) {
    this.skipped = [...inputs.skipped];
  }

  async read(deployers: Deployers): Promise<void> {
    for (const real of this.inputs.files) {
      const file = await this.repository.file(real);
      this.skipped.push(...file.skipped);
      const unread = file.skipped.length > 0 ? await this.repository.bytes(real).catch(() => "") : "";
      this.#passedOver.push(...findUnreadAutoscalers(String(unread), file));
      await this.#add(fileSource(real, file));
    }
    await this.#readOverlays();
    const charts = new Charts([...this.inputs.charts.keys()], this.options);
    const releases = new Releases(this.repository, charts, deployers, this.options);
    await this.#readDeclared(releases);
    await this.#readCharts(releases, charts);
    const found = { owners: this.owners, passedOver: this.#passedOver };
    refuseNamesakes(found, this.options);
    for (const { object, source, reason } of findDoubtful(found, this.options)) {
      if (this.owners.delete(object)) this.skipped.push({ ...(await source.locate(object)), reason });
    }
  }

  async #readOverlays(): Promise<void> {
    const sources = new Map<Kustomization, Source>();
    for (const overlay of this.inputs.overlays) {
      const path = this.repository.name(overlay.folder);
      const source = await this.#attempt({ path }, () => this.overlays.source(overlay));
      if (source) sources.set(overlay, source);
    }
    const failed = this.inputs.overlays.filter((overlay) => !sources.has(overlay));
    for (const [overlay, source] of sources) {
      // The samples could be the missing overlay's, and would then be taken for this one's.
      const twin = this.inputs.named.has(overlay.folder) ? undefined : await this.#sharingWorkloads(overlay, failed);
      if (!twin) await this.#add(source);
      else {
        const reason = `it has the base of ${this.repository.name(twin.folder)}, which was skipped. Pass the overlay that was measured with -f.`;
        this.skipped.push({ path: source.name, reason });
      }
    }
  }

  async #sharingWorkloads({ files }: Kustomization, others: Kustomization[]): Promise<Kustomization | undefined> {
    for (const [file, { role }] of files) {
      const other = role === "resource" && others.find((each) => each.files.has(file));
      if (other && /\b(containers|resources|chart|chartRef)"?:/.test(String(await this.repository.bytes(file))))
        return other;
    }
    return undefined;
  }

  async #readDeclared(releases: Releases): Promise<void> {
    const objects = [...this.owners.keys()];
    const named = byName(objects, ({ metadata }) => metadata);
    for (const object of objects.filter(declaresReleases)) {
      const parent = this.owners.get(object) as Source;
      const find = (kind: string, name: string, namespace?: string) => {
        const found = named({ name, namespace }).filter((each) => each.kind === kind);
        return found.find((each) => this.owners.get(each) === parent) ?? (found.length === 1 ? found[0] : undefined);
      };
      const context = { folder: dirname(parent.file ?? ""), find };
      const place = await parent.locate(object);
      const sources = await this.#attempt(
        place,
        () => releases.declaredBy(object, parent, context),
        objectTitle(object),
      );
      if (!sources) this.#passedOver.push(object);
      for (const source of sources ?? []) {
        this.rendered.add(object);
        await this.#add({ ...source, declaredBy: object });
      }
    }
  }

  async #readCharts(releases: Releases, charts: Charts): Promise<void> {
    const declared = byName(findWorkloads([...this.owners.keys()]), (workload) => workload);
    const wanted = new Set<string | undefined>(this.#passedOver.filter(declaresReleases).flatMap(chartNames));
    // Reading every chart first marks those that are only another's dependency as used.
    for (const chart of this.inputs.charts.keys()) await charts.local(chart).catch(ignoreError(CannotRender));
    for (const [chart, values] of this.inputs.charts) {
      const { name } = (await charts.metadata(chart).catch(ignoreError(CannotRender))) ?? {};
      // A chart that a HelmRelease or an Application uses, even a skipped one, is not rendered on its own too.
      if (values.length === 0 && (charts.used.has(chart) || wanted.has(name))) continue;
      const path = this.repository.name(chart);
      const source = await this.#attempt({ path }, () => releases.standalone(chart, values));
      if (!source) continue;
      // With nothing said of its release, the chart's own name was only a guess at its workloads' names.
      const isGuess = values.length === 0 && !this.options.release;
      const twin = source.objects.find(({ kind, metadata }) => declared(metadata).some((each) => each.kind === kind));
      if (isGuess && twin) {
        const reason = `another file gives ${objectTitle(twin)}. Name the chart's release with --release.`;
        this.skipped.push({ path, reason });
      } else await this.#add(source);
    }
  }

  async #add(source: Source): Promise<void> {
    for (const object of source.objects) {
      try {
        findWorkloads([object]);
        findPolicies([object]);
        this.owners.set(object, source);
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        this.skipped.push({ ...(await source.locate(object)), reason: error.message });
        this.#passedOver.push(object);
      }
    }
  }

  /** What cannot be rendered is skipped. Input that is past a limit still ends the run. */
  async #attempt<T>(place: Omit<Skipped, "reason">, work: () => Promise<T>, title?: string): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      const isUnrenderable = error instanceof CannotRender;
      if (!isUnrenderable && !(title && error instanceof InputError)) throw error;
      this.skipped.push({ ...place, reason: title && isUnrenderable ? `${title}: ${error.message}` : error.message });
      return undefined;
    }
  }
}
