import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { Failure, InputError } from "../../errors.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { valueAt } from "./fields.js";
import { argoSources, declaredReleases, declaresReleases, inRepository } from "./gitops.js";
import { outermost } from "./kustomization.js";
import type { Overlays } from "./overlay.js";
import { objectTitle } from "./proof.js";
import { ancestors, contains, gitRoot, isKustomization, type Listing, type Repository } from "./repository.js";

/** A HelmRelease, a Flux Kustomization or an Application, and what it takes from its own repository. */
interface Deployer {
  title: string;
  valuesFiles: string[];
  folders: { path: string; recursive: boolean }[];
}

/** Tells from a whole repository's Flux and Argo CD objects whether a file is one environment's alone. */
export class Deployers {
  readonly #found = new Map<Listing, Promise<Deployer[]>>();

  constructor(
    private readonly repository: Repository,
    private readonly overlays: Overlays,
  ) {}

  /** The titles of the releases that read a values file. */
  async readingValues(file: string): Promise<string[]> {
    return (await this.#around(file)).filter(({ valuesFiles }) => valuesFiles.includes(file)).map(({ title }) => title);
  }

  /** Fails if a manifest is deployed more than once, such as to two clusters. */
  async checkSingle(file: string): Promise<void> {
    if (!gitRoot(dirname(file))) return;
    const titles = new Set<string>();
    for (const { title, folders } of await this.#around(file)) {
      for (const folder of folders) if (await this.#takes(folder, file)) titles.add(title);
    }
    if (titles.size < 2) return;
    throw new InputError(
      `${this.repository.name(file)} is shared: ${[...titles].join(", ")} all deploy it. Nothing was written. Give the one that was measured an overlay of its own, and pass that with -f.`,
    );
  }

  /** Without a kustomization, a folder gives its files, and the first kustomization on each way down. */
  async #takes({ path, recursive }: Deployer["folders"][number], file: string): Promise<boolean> {
    const below = recursive ? ancestors(dirname(file)).filter((folder) => contains(path, folder)) : [];
    const kustomized = [...below, path].findLast(isKustomization);
    if (kustomized) return (await this.overlays.read(kustomized)).files.has(file);
    return below.length > 0 || dirname(file) === path;
  }

  async #around(file: string): Promise<Deployer[]> {
    const listing = await this.repository.around(dirname(file));
    const found = this.#found.get(listing) ?? this.#find(listing);
    this.#found.set(listing, found);
    return found;
  }

  async #find({ files }: Listing): Promise<Deployer[]> {
    const deployers: Deployer[] = [];
    for (const file of files) {
      if (!(await this.repository.mayHold(file, ["Application", "HelmRelease", "Kustomization"]))) continue;
      // A file that was not asked for does not end the run by being past a limit.
      const { path, objects = [] } = (await this.repository.file(file).catch(unlessFailure)) ?? {};
      for (const [object] of objects) {
        const folder = dirname(file);
        const reads = { valuesFiles: valuesFiles(object, folder), folders: deployedFolders(object, folder) };
        if (reads.valuesFiles.length + reads.folders.length === 0) continue;
        // One in a base exists once for each overlay.
        const overlays = outermost(await this.overlays.readingFile(file)).map((each) => this.repository.name(each.folder));
        for (const place of overlays.length > 1 ? overlays : [path]) {
          deployers.push({ title: `${objectTitle(object)} in ${place}`, ...reads });
        }
      }
    }
    return deployers;
  }
}

function valuesFiles(object: KubeObject, folder: string): string[] {
  if (!declaresReleases(object)) return [];
  // Only the paths matter here, so the ConfigMaps and Secrets that a release asks for are left out.
  const withoutSources = { ...object, spec: { ...(object as { spec?: object }).spec, valuesFrom: [] } };
  try {
    return declaredReleases(withoutSources, { folder, find: () => undefined }).flatMap(({ chart, valuesFiles }) =>
      typeof chart === "string" ? [join(chart, "values.yaml"), ...valuesFiles] : valuesFiles,
    );
  } catch (error) {
    return unlessFailure(error) ?? [];
  }
}

function deployedFolders(object: KubeObject, folder: string): Deployer["folders"] {
  const isFlux = String(object.apiVersion).startsWith("kustomize.toolkit.fluxcd.io/");
  const sources = isFlux ? [["spec"]] : object.kind === "Application" ? argoSources(object) : [];
  return sources.flatMap((at) => {
    const given = valueAt(object, [...at, "path"]);
    const path = typeof given === "string" && inRepository({ folder }, given);
    if (!path || existsSync(join(path, "Chart.yaml"))) return [];
    return { path, recursive: isFlux || valueAt(object, [...at, "directory", "recurse"]) === true };
  });
}

function unlessFailure(error: unknown): undefined {
  if (error instanceof Failure) return undefined;
  throw error;
}
