import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { dirname, isAbsolute, join, resolve } from "node:path";
import type { KubeObject } from "../../kube/objects/objects.js";
import type { FileEdit } from "./edit.js";
import { isMap, listAt, valueAt, walkValues } from "./fields.js";
import { describeSkipped } from "./file.js";
import { plainValues } from "./parse.js";
import { CannotRender, inScratchFolder, type RenderOptions, runKustomize } from "./renderers.js";
import { contains, gitRoot, kustomizationNames, type Repository } from "./repository.js";

/** `secrets` configures KSOPS, a plugin that gives only Secrets. Sizing needs none, so it is left out. */
type Role = "kustomization" | "resource" | "patch" | "plugin" | "secrets" | "data";

/** A kustomization, with all that it builds on. Paths are real ones. */
export interface Kustomization {
  folder: string;
  file: string;
  settings: Record<string, unknown>;
  /** Its own folder, and those of the kustomizations that it includes at any depth. */
  folders: Set<string>;
  /** Each file that kustomize will read, and the folder of the kustomization that names it. */
  files: Map<string, { role: Role; namedIn: string }>;
  /** The references that lead through a symbolic link. */
  links: Map<string, string>;
  /** It inflates Helm charts. */
  charts: boolean;
  /** Why it must not be rendered. */
  problem?: string;
  /** The text of `file`, for a kustomization that is not on the disk. */
  text?: string;
}

/** The fields that name files, in lower case as kustomize reads any. `*` is each item of a list. */
const roles = new Map<string, Role>([
  ...["resources.*", "bases.*", "components.*"].map((field) => [field, "resource"] as const),
  ...["patches.*.path", "patchesstrategicmerge.*", "patchesjson6902.*.path"].map((field) => [field, "patch"] as const),
  ...["generators.*", "transformers.*", "validators.*"].map((field) => [field, "plugin"] as const),
]);
const dataField =
  /^(crds\.\*|configurations\.\*|openapi\.path|replacements\.\*\.path|\w+generator\.\*\.(files\.\*|envs\.\*|env)|helmcharts\.\*\.(valuesfile|additionalvaluesfiles\.\*))$/;
const pluginField = /^(path|targetfilepath|env|(paths|files|envs)\.\*|replacements\.\*\.path)$/;

/** What kustomize would fetch, even if a folder of that name exists. */
const remote = /^([a-z][\w+.-]*::?\/\/|git::|[\w.-]+@[\w.-]+[:/]|github\.com[:/])/i;

/**
 * Reads a kustomization and follows its references. kustomize has no switch that keeps it off the network, so every
 * reference must be seen to be local before it runs.
 */
export async function readKustomization(
  folder: string,
  repository: Repository,
  options: RenderOptions,
): Promise<Kustomization> {
  const reader = new KustomizationReader(gitRoot(folder) ?? "/", repository, options);
  const { file, settings } = await reader.kustomization(folder, "resource");
  return { ...reader.found, folder, file, settings };
}

class KustomizationReader {
  readonly found: Omit<Kustomization, "folder" | "file" | "settings"> = {
    folders: new Set(),
    files: new Map(),
    links: new Map(),
    charts: false,
  };

  constructor(
    private readonly root: string,
    private readonly repository: Repository,
    private readonly options: RenderOptions,
  ) {}

  /** The resources of a kustomization that is listed under `transformers` are plugins' configurations. */
  async kustomization(folder: string, resources: Role): Promise<Pick<Kustomization, "file" | "settings">> {
    this.found.folders.add(folder);
    const name = kustomizationNames.find((each) => existsSync(join(folder, each))) ?? "kustomization.yaml";
    const file = await this.#reference(folder, name, "kustomization");
    const parsed = file ? await this.repository.file(file) : undefined;
    if (parsed?.skipped[0]) this.found.problem ??= describeSkipped(parsed.skipped[0]);
    const settings = parsed?.documents.find(isMap) ?? {};
    for (const [field, text] of stringFields(settings)) {
      const role = roles.get(field) ?? (dataField.test(field) ? "data" : undefined);
      if (resources === "plugin" && role !== "resource" && !/^(apiversion|kind)$/.test(field)) {
        this.#refuse(folder, "builds the configuration of a plugin, which Sendan cannot check.");
      }
      const isInline = /\n|^\s*\{/.test(text) && (role === "patch" || role === "plugin");
      if (isInline && role === "plugin") await this.#plugins(folder, plainValues(text));
      if (role && !isInline)
        await this.#reference(folder, withoutKey(field, text), role === "resource" ? resources : role);
      if (field.startsWith("helmchartinflationgenerator"))
        this.#refuse(folder, "uses helmChartInflationGenerator. Write it as helmCharts.");
    }
    await this.#charts(folder, settings);
    return { file: file ?? join(folder, name), settings };
  }

  /** Gives the real path, if the reference is to a file. */
  async #reference(folder: string, reference: string, role: Role): Promise<string | undefined> {
    if (remote.test(reference)) {
      const shown = reference.replace(/\/\/[^/]*@/, "//");
      if (!this.options.fetch || role === "plugin")
        this.#refuse(folder, `needs ${shown} from the network. Pass --fetch to allow that.`);
      return undefined;
    }
    const path = resolve(folder, reference);
    const real = await realpath(path).catch(() => undefined);
    if (!real) return this.#refuse(folder, `names ${reference}, which does not exist.`);
    if (isAbsolute(reference) || !contains(this.root, real)) {
      return this.#refuse(folder, `names ${reference}, which is outside the repository.`);
    }
    if (real !== path) this.found.links.set(path, real);
    const stats = await stat(real);
    if (stats.isDirectory() && role !== "kustomization") {
      if (!this.found.folders.has(real)) await this.kustomization(real, role);
      return undefined;
    }
    if (!stats.isFile()) return this.#refuse(folder, `names ${reference}, which is not a regular file.`);
    if (!this.found.files.has(real)) this.found.files.set(real, { role, namedIn: folder });
    if (role !== "plugin") return real;
    const { documents } = await this.repository.file(real);
    const isKsops = documents.length > 0 && documents.every((each) => valueAt(each, ["kind"]) === "ksops");
    if (isKsops) this.found.files.set(real, { role: "secrets", namedIn: folder });
    else await this.#plugins(folder, documents);
    return real;
  }

  async #plugins(folder: string, configurations: unknown[]): Promise<void> {
    for (const configuration of configurations.filter((each) => each !== null)) {
      const kind = String(valueAt(configuration, ["kind"]));
      if (valueAt(configuration, ["apiVersion"]) !== "builtin" || kind.startsWith("Helm")) {
        this.#refuse(folder, `needs the plugin ${kind}, and Sendan runs none of a repository's.`);
        continue;
      }
      for (const [field, text] of stringFields(configuration)) {
        if (pluginField.test(field) && !text.includes("\n"))
          await this.#reference(folder, withoutKey(field, text), "data");
      }
    }
  }

  /** kustomize pulls a chart unless it finds it in the chart home. */
  async #charts(folder: string, settings: Record<string, unknown>): Promise<void> {
    const home = String(valueAt(settings, ["helmGlobals", "chartHome"]) ?? "charts");
    for (const chart of listAt(settings, "helmCharts")) {
      this.found.charts = true;
      const [name, version, repo] = ["name", "version", "repo"].map((key) => valueAt(chart, [key]));
      const path = join(home, version && repo ? `${name}-${version}` : "", String(name));
      if (existsSync(resolve(folder, path, "Chart.yaml"))) {
        for (const entry of await readdir(resolve(folder, path), { recursive: true })) {
          if ((await stat(resolve(folder, path, entry))).isFile())
            await this.#reference(folder, join(path, entry), "data");
        }
      } else if (!this.options.fetch) {
        this.#refuse(folder, `needs the chart ${name} from the network. Pass --fetch to allow that.`);
      }
    }
  }

  #refuse(folder: string, why: string): undefined {
    this.found.problem ??= `the kustomization in ${this.repository.name(folder)} ${why}`;
  }
}

function stringFields(root: unknown): [field: string, text: string][] {
  return [...walkValues(root)].flatMap(({ path, value }) => {
    const field = path.map((key) => (typeof key === "number" ? "*" : key.toLowerCase())).join(".");
    return typeof value === "string" && value !== "" ? [[field, value]] : [];
  });
}

/** A generator's file may be given as `key=path`. */
function withoutKey(field: string, text: string): string {
  return /(^|\.)files\.\*$/.test(field) ? text.slice(text.indexOf("=") + 1) : text;
}

/** Renders a kustomization as it would be after some edits. */
export async function renderKustomization(
  { folder, file, text, files, links, charts, problem }: Omit<Kustomization, "folders" | "settings">,
  repository: Repository,
  options: RenderOptions,
  edits: ReadonlyMap<string, FileEdit> = new Map(),
): Promise<KubeObject[]> {
  if (problem) throw new CannotRender(problem);
  const copies = new Map<string, string | Buffer>(text ? [[file, text]] : []);
  for (const [file, { role }] of files) {
    const bytes = await repository.bytes(file);
    // kustomize writes out aliases without a limit, and parsing applies ours.
    if (role !== "data" && /(^|[\s[{,])&[\w-]+\s/.test(bytes.toString())) await repository.file(file);
    copies.set(file, role === "secrets" ? "" : (edits.get(file)?.after ?? bytes));
  }
  return inScratchFolder(copies, (scratch) => {
    for (const [path, real] of [...links].sort()) {
      if (existsSync(join(scratch, path))) continue;
      mkdirSync(dirname(join(scratch, path)), { recursive: true });
      symlinkSync(join(scratch, real), join(scratch, path));
    }
    return runKustomize(scratch, folder, { ...options, charts });
  });
}

/** Those that no other includes. A Component is only ever a part. */
export function outermost(all: readonly Kustomization[]): Kustomization[] {
  const included = new Set(all.flatMap(({ folder, folders }) => [...folders].filter((each) => each !== folder)));
  return all.filter(({ folder, settings }) => !included.has(folder) && settings.kind !== "Component");
}
