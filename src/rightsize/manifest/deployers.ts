// Flux and Argo CD decide where a file is deployed, and may change it on the way. An edit must allow for both.
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { Failure, InputError, ignoreError } from "../../errors.js";
import { getOrInsert } from "../../group-by.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { sum } from "../statistics.js";
import { countApplications, templateOverrides } from "./application-sets.js";
import type { FileEdit } from "./edit.js";
import { kindAndName, type Path, parseField, valueAt } from "./fields.js";
import { argoSources, declaredReleases, declaresReleases, inlinePatchSchema, inRepository } from "./gitops.js";
import { outermost } from "./kustomization.js";
import type { Overlays } from "./overlay.js";
import { describeValue, diffValues, objectTitle } from "./proof.js";
import { ancestors, contains, gitRoot, isKustomization, type Listing, type Repository } from "./repository.js";

/** A HelmRelease, a Flux Kustomization, an Application or an ApplicationSet, and what it takes from its repository. */
interface Deployer {
  title: string;
  object: KubeObject;
  valuesFiles: string[];
  folders: DeployedFolder[];
}

interface DeployedFolder {
  path: string;
  recursive: boolean;
  /** Where the deployer has its own patches and components for this folder. */
  additionsAt: Path;
}

const deployerKinds = ["Application", "ApplicationSet", "HelmRelease", "Kustomization"];
const additionsSchema = z
  .object({ patches: z.array(inlinePatchSchema).nullish(), components: z.array(z.string()).nullish() })
  .nullish();

/** The objects that have a say in the requests of others. */
const policyKind = /Autoscaler$|^(ScaledObject|LimitRange|ResourceQuota)$/;
/** The fields and values that advice depends on: amounts, autoscaling, heaps, and more values for a chart. */
const aboutSizing =
  /resources|requests|limit|memory|cpu|scal|hpa|vpa|utiliz|triggers|updateMode|heap|xm[xs]|maxram|old.space|valuesFrom|valueFiles|components/i;

export function isDeployer({ apiVersion, kind = "" }: KubeObject): boolean {
  return deployerKinds.includes(kind) && /^(argoproj\.io|\w+\.toolkit\.fluxcd\.io)\//.test(String(apiVersion));
}

/** The Flux and Argo CD objects of a whole repository. */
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

  /** Fails if a file is deployed more than once, such as to two clusters. */
  async checkSingle(file: string): Promise<void> {
    const counts = new Map<string, number>();
    for (const deployer of await this.#around(file)) {
      const count = await this.#timesDeployed(deployer, file);
      if (count > 0) counts.set(count > 1 ? `several Applications of ${deployer.title}` : deployer.title, count);
    }
    if (sum([...counts.values()]) < 2) return;
    throw new InputError(
      `${this.repository.name(file)} is shared: it is deployed by ${[...counts.keys()].join(" and ")}. Nothing was written. Give the one that was measured an overlay or a values file of its own, and pass that with -f.`,
    );
  }

  /** Fails if a file's deployer overrides an edit, or something else that the advice on `changed` depends on. */
  async checkOverrides(files: string[], changed: KubeObject[], edits: ReadonlyMap<string, FileEdit>): Promise<void> {
    const deployed = new Map<Deployer, string>();
    for (const file of new Set(files)) {
      for (const deployer of await this.#around(file)) {
        if (await this.#timesDeployed(deployer, file)) deployed.set(deployer, file);
      }
    }
    for (const [deployer, file] of deployed) {
      const override = await this.#findOverride(deployer, changed, edits).catch((error) => {
        if (!(error instanceof Failure)) throw error;
        throw new Failure(`what ${deployer.title} adds cannot be checked, so nothing was written: ${error.message}`);
      });
      if (!override) continue;
      throw new Failure(
        `${deployer.title} sets ${override} on top of ${this.repository.name(file)}, and the advice does not allow for that. Nothing was written. Move that setting into the files that it deploys, or set the requests by hand.`,
      );
    }
  }

  async #findOverride(
    { object: deployer, folders }: Deployer,
    changed: KubeObject[],
    edits: ReadonlyMap<string, FileEdit>,
  ): Promise<string | undefined> {
    if (deployer.kind === "ApplicationSet") {
      return aboutSizing.test(templateOverrides(deployer)) ? "resources, autoscaling or components" : undefined;
    }
    const names = new Set(changed.map(kindAndName));
    for (const { path, additionsAt } of folders) {
      const { patches, components } = parseField(deployer, additionsAt, additionsSchema) ?? {};
      if (!patches?.length && !components?.length) continue;
      const resources = await this.#resourcesIn(path);
      const additions = { patches: patches ?? [], components: (components ?? []).map((each) => join(path, each)) };
      const plain = await this.overlays.renderTogether({ resources, patches: [], components: [] }, edits);
      const before = new Map(plain.map((object) => [objectTitle(object), object]));
      for (const object of await this.overlays.renderTogether({ resources, ...additions }, edits)) {
        if (!names.has(kindAndName(object)) && !policyKind.test(String(object.kind))) continue;
        const override = diffValues(before.get(objectTitle(object)), object).find(
          ({ path: [top, ...rest], after }) =>
            top === "spec" && !rest.includes("annotations") && aboutSizing.test(`${rest.join(".")} ${after}`),
        );
        if (override) return describeValue(object, override.path);
      }
    }
    return undefined;
  }

  /** Without a kustomization, Flux takes a folder's files, and the first kustomization on each way down. */
  async #resourcesIn(folder: string): Promise<string[]> {
    if (isKustomization(folder)) return [folder];
    const files = (await this.repository.around(folder)).files.filter((file) => contains(folder, file));
    const parts = files.map((file) => firstKustomization(folder, file) ?? (/\.ya?ml$/.test(file) ? file : []));
    return [...new Set(parts.flat())];
  }

  async #timesDeployed({ object, valuesFiles, folders }: Deployer, file: string): Promise<number> {
    if (object.kind === "ApplicationSet") {
      const readers = (await this.overlays.readingFile(file)).map(({ folder }) => folder);
      // Of the files beside a chart's templates, only its defaults are deployed without being named.
      const isNamedOnly = existsSync(join(dirname(file), "Chart.yaml")) && basename(file) !== "values.yaml";
      const folders = readers.length > 0 || isNamedOnly ? readers : [dirname(file)];
      return countApplications(object, { file, folders, root: gitRoot(dirname(file)) });
    }
    for (const { path, recursive } of folders) {
      const isBelow = recursive ? contains(path, file) : dirname(file) === path;
      const kustomized = isKustomization(path) ? path : isBelow && firstKustomization(path, file);
      if (kustomized && (await this.overlays.read(kustomized)).files.has(file)) return 1;
      if (!kustomized && isBelow && (await this.repository.file(file)).objects.size > 0) return 1;
    }
    return valuesFiles.includes(file) ? 1 : 0;
  }

  async #around(file: string): Promise<Deployer[]> {
    const listing = await this.repository.around(dirname(file));
    return getOrInsert(this.#found, listing, () => this.#find(listing));
  }

  async #find({ files }: Listing): Promise<Deployer[]> {
    const deployers: Deployer[] = [];
    for (const file of files) {
      if (!(await this.repository.mayHold(file, deployerKinds))) continue;
      // A file that was not asked for does not end the run by being past a limit.
      const { path, objects } = (await this.repository.file(file).catch(ignoreError(Failure))) ?? {};
      for (const object of [...(objects?.keys() ?? [])].filter(isDeployer)) {
        const folder = dirname(file);
        const reads = { object, valuesFiles: valuesFiles(object, folder), folders: deployedFolders(object, folder) };
        if (reads.valuesFiles.length + reads.folders.length === 0 && object.kind !== "ApplicationSet") continue;
        // A deployer in a kustomize base exists once for each overlay that builds on it.
        const overlays = outermost(await this.overlays.readingFile(file));
        for (const place of overlays.length > 1 ? overlays.map((each) => this.repository.name(each.folder)) : [path]) {
          deployers.push({ title: `${objectTitle(object)} in ${place}`, ...reads });
        }
      }
    }
    return deployers;
  }
}

function firstKustomization(folder: string, file: string): string | undefined {
  return ancestors(dirname(file)).findLast((each) => contains(folder, each) && isKustomization(each));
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
    return ignoreError(Failure)(error) ?? [];
  }
}

function deployedFolders(object: KubeObject, folder: string): DeployedFolder[] {
  const isFlux = object.kind === "Kustomization";
  const sources = isFlux ? [["spec"]] : object.kind === "Application" ? argoSources(object) : [];
  return sources.flatMap((at) => {
    const given = valueAt(object, [...at, "path"]);
    // An ArtifactGenerator makes a source of a folder, which it usually names after that folder.
    const { kind, name } = Object(valueAt(object, [...at, "sourceRef"]));
    const find = (top: string) => typeof given === "string" && inRepository(folder, join(top, given));
    const path = (kind === "ExternalArtifact" && find(String(name))) || find("");
    if (!path || existsSync(join(path, "Chart.yaml"))) return [];
    const recursive = isFlux || valueAt(object, [...at, "directory", "recurse"]) === true;
    return { path, recursive, additionsAt: isFlux ? at : [...at, "kustomize"] };
  });
}
