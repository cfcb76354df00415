import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { InputError, messageOf } from "../../errors.js";
import { getOrInsert } from "../../group-by.js";
import type { Skipped } from "./file.js";
import { type Kustomization, outermost } from "./kustomization.js";
import type { Overlays } from "./overlay.js";
import { isValuesFile } from "./releases.js";
import { ancestors, contains, isKustomization, type Repository } from "./repository.js";

/** What the paths after `-f` stand for, by real paths. */
export interface Inputs {
  files: string[];
  /** The kustomizations that no other of them includes. */
  overlays: Kustomization[];
  /** Each chart's folder or archive, and the values files that were named for it. */
  charts: Map<string, string[]>;
  /** The paths that were named, and not only found in a folder. */
  named: Set<string>;
  skipped: Skipped[];
}

export async function sortInputs(
  paths: readonly string[],
  repository: Repository,
  overlays: Overlays,
): Promise<Inputs> {
  const named = new Set<string>();
  const files = new Set<string>();
  const folders = new Set<string>();
  const charts = new Map<string, string[]>();
  const skipped: Skipped[] = [];
  const strayValues: string[] = [];
  const addChart = (chart: string, ...values: string[]) => void getOrInsert(charts, chart, () => []).push(...values);

  const addFile = async (real: string) => {
    const above = ancestors(dirname(real));
    if (real.endsWith(".tgz")) return addChart(real);
    const file = await repository.file(real);
    const chart = above.find((folder) => existsSync(join(folder, "Chart.yaml")));
    if (chart && (file.template || basename(real) === "Chart.yaml")) return addChart(chart);
    // A patch is only a part of an object: its limits and its autoscaler may be in the base.
    const folder = above.find(isKustomization);
    const role = folder && (await overlays.read(folder)).files.get(real)?.role;
    if (folder && (role === "patch" || role === "kustomization")) {
      folders.add(folder);
      named.add(folder);
    } else if (!isValuesFile(file)) files.add(real);
    else if (chart) addChart(chart, real);
    else strayValues.push(real);
  };

  for (const path of paths) {
    try {
      const isFolder = (await stat(path)).isDirectory();
      const real = await repository.resolve(path);
      named.add(real);
      if (!isFolder) {
        await addFile(real);
        continue;
      }
      const listing = await repository.list(path);
      for (const file of listing.files) files.add(file);
      for (const folder of listing.kustomizations) folders.add(folder);
      for (const chart of listing.charts) addChart(chart);
      skipped.push(...listing.skipped);
    } catch (error) {
      if (error instanceof InputError) throw error;
      throw new InputError(`cannot read ${path}: ${messageOf(error)}. Check the path after -f.`);
    }
  }

  const [onlyChart] = charts.size === 1 ? charts.keys() : [];
  if (onlyChart && strayValues.length > 0) {
    const order = [...named];
    addChart(onlyChart, ...strayValues);
    charts.get(onlyChart)?.sort((a, b) => order.indexOf(a) - order.indexOf(b));
  } else {
    const reason = "it holds no Kubernetes object. If it is Helm values, pass their one chart with -f too.";
    skipped.push(...strayValues.map((file) => ({ path: repository.name(file), reason })));
  }

  const all = await Promise.all([...folders].map((folder) => overlays.read(folder)));
  const built = new Set(all.flatMap((kustomization) => [...kustomization.files.keys()]));
  for (const chart of charts.keys()) if (built.has(join(chart, "Chart.yaml"))) charts.delete(chart);
  const plain = [...files].filter((file) => !built.has(file));
  // kustomize does not apply what it does not list. Such a file is a draft, or a patch that is switched off.
  const isUnlisted = (file: string) => !named.has(file) && folders.has(dirname(file));
  for (const file of plain.filter(isUnlisted)) {
    if ((await repository.file(file)).objects.size === 0) continue;
    skipped.push({ path: repository.name(file), reason: "its folder's kustomization does not list it." });
  }
  return {
    files: plain.filter((file) => !isUnlisted(file)),
    overlays: withoutVariants(outermost(all), named),
    charts,
    named,
    skipped,
  };
}

/** A kustomization that was named is the one that is meant, even if its folder holds others of the same base. */
function withoutVariants(overlays: Kustomization[], named: ReadonlySet<string>): Kustomization[] {
  const chosen = overlays.filter(({ folder }) => named.has(folder));
  const isVariant = ({ folder, folders }: Kustomization) =>
    chosen.some((each) => contains(each.folder, folder) && [...folders].some((base) => each.folders.has(base)));
  return overlays.filter((overlay) => named.has(overlay.folder) || !isVariant(overlay));
}
