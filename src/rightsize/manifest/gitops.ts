import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import type { KubeObject } from "../../kube/objects/objects.js";
import type { ChartReference } from "./chart.js";
import { editText, under } from "./edit.js";
import { groupKind, isMap, kindAndName, type Path, parseField, valueAt } from "./fields.js";
import type { Layer, Parameter, Release } from "./helm.js";
import { plainValues } from "./parse.js";
import { CannotRender } from "./renderers.js";
import { ancestors, contains, gitRoot } from "./repository.js";

/** A release as a Flux HelmRelease or an Argo CD Application declares it. */
interface Declared extends Omit<Release, "chart"> {
  /** The real path of a chart in this repository, or where to find one. */
  chart: string | ChartReference;
  /** Real paths. They go under the layers. */
  valuesFiles: string[];
}

/** Where a declaration stands. */
export interface Context {
  /** A folder of its repository. Paths in it start from that one or from one above. */
  folder: string;
  /** Finds another object of its environment. */
  find(kind: string, name: string, namespace?: string): KubeObject | undefined;
}

const text = z.coerce.string().nullish();
const referenceSchema = z.object({ kind: z.string(), name: z.string(), namespace: text });
export const inlinePatchSchema = z.object({ patch: z.string(), target: z.unknown().optional() });
const fluxSchema = z.object({
  releaseName: text,
  targetNamespace: text,
  chart: z
    .object({
      spec: z.object({
        chart: z.string(),
        version: text,
        sourceRef: referenceSchema.nullish(),
        valuesFiles: z.array(z.string()).nullish(),
      }),
    })
    .nullish(),
  chartRef: referenceSchema.nullish(),
  valuesFrom: z
    .array(referenceSchema.extend({ valuesKey: text, targetPath: text, optional: z.boolean().nullish() }))
    .nullish(),
  postRenderers: z
    .array(
      z.object({
        kustomize: z.strictObject({ patches: z.array(inlinePatchSchema).optional(), images: z.unknown().optional() }),
      }),
    )
    .nullish(),
});
type FluxSpec = z.infer<typeof fluxSchema>;

const argoSourceSchema = z.object({
  repoURL: text,
  path: text,
  chart: text,
  targetRevision: text,
  plugin: z.unknown().optional(),
  helm: z
    .object({
      releaseName: text,
      valueFiles: z.array(z.string()).nullish(),
      ignoreMissingValueFiles: z.boolean().nullish(),
      values: z.string().nullish(),
      valuesObject: z.unknown().optional(),
      parameters: z.array(z.object({ name: z.string(), value: text, forceString: z.boolean().nullish() })).nullish(),
    })
    .nullish(),
});

export function declaresReleases(object: KubeObject): boolean {
  return ["helm.toolkit.fluxcd.io/HelmRelease", "argoproj.io/Application"].includes(groupKind(object));
}

/** None for an Application of plain manifests or of a kustomization. */
export function declaredReleases(object: KubeObject, context: Context): Declared[] {
  if (object.kind === "HelmRelease") return [fluxRelease(object, context)];
  return argoSources(object).flatMap((path) => argoRelease(object, path, context) ?? []);
}

/** What a declaration calls its charts, however little else of it can be understood. */
export function chartNames(object: KubeObject): string[] {
  const inArgo = argoSources(object).flatMap((at) => ["chart", "path"].map((key) => [...at, key]));
  return [["spec", "chart", "spec", "chart"], ["spec", "chartRef", "name"], ...inArgo].flatMap((path) => {
    const name = valueAt(object, path);
    return typeof name === "string" ? basename(name) : [];
  });
}

export function argoSources(application: unknown): Path[] {
  const sources = valueAt(application, ["spec", "sources"]);
  return Array.isArray(sources) ? sources.map((_, index) => ["spec", "sources", index]) : [["spec", "source"]];
}

function fluxRelease(object: KubeObject, context: Context): Declared {
  const spec = parseField(object, ["spec"], fluxSchema);
  const { name, namespace } = object.metadata;
  const chart = fluxChart(spec, namespace, context);
  const layers: Layer[] = [];
  const parameters: Parameter[] = [];
  for (const { kind, name, valuesKey, targetPath, optional } of spec.valuesFrom ?? []) {
    const value = dataIn(context.find(kind, name, namespace), valuesKey ?? "values.yaml");
    if (value === undefined && optional) continue;
    if (value === undefined || !(targetPath || isMap(plainValues(value)[0] ?? {}))) {
      throw new CannotRender(`it takes values from the ${kind} ${name}. Pass that with -f, unencrypted.`);
    }
    if (targetPath) parameters.push({ name: targetPath, value });
    else layers.push({ text: value });
  }
  const valuesFiles = (spec.chart?.spec.valuesFiles ?? []).map((path) =>
    required(path, inRepository(context.folder, path)),
  );
  return {
    name: spec.releaseName ?? [spec.targetNamespace, name].filter(Boolean).join("-"),
    namespace: spec.targetNamespace ?? namespace,
    chart,
    valuesFiles,
    layers: [...layers, mapLayer(object, ["spec", "values"])],
    parameters,
    postRenderers: spec.postRenderers?.map(({ kustomize }) => kustomize),
  };
}

function fluxChart(spec: FluxSpec, namespace: string | undefined, context: Context): Declared["chart"] {
  const reference = spec.chartRef ?? spec.chart?.spec.sourceRef;
  const source = reference ? context.find(reference.kind, reference.name, reference.namespace ?? namespace) : undefined;
  const field = (...path: string[]) => valueAt(source, ["spec", ...path])?.toString();
  const url = field("url");
  if (spec.chartRef) {
    const version = field("ref", "semver") ?? field("ref", "tag");
    return { name: url ? basename(url) : spec.chartRef.name, version, repository: url?.replace(/\/[^/]*$/, "") };
  }
  if (!spec.chart)
    throw new CannotRender("it names no chart. If it is a patch, pass its kustomization's folder with -f.");
  const { chart, version } = spec.chart.spec;
  if (reference?.kind === "HelmRepository") return { name: chart, version, repository: url };
  return chartInRepository(context, chart) ?? { name: basename(chart) };
}

function dataIn(object: KubeObject | undefined, key: string): string | undefined {
  const [plain, data] = ["stringData", "data"].map((field) => valueAt(object, [field, key])?.toString());
  return plain ?? (data !== undefined && object?.kind === "Secret" ? Buffer.from(data, "base64").toString() : data);
}

function argoRelease(object: KubeObject, at: Path, context: Context): Declared | undefined {
  const { repoURL, path, chart: name, targetRevision, helm, plugin } = parseField(object, at, argoSourceSchema);
  const folder = typeof path === "string" && !name ? chartInRepository(context, path) : undefined;
  if (plugin || !(name || folder || helm)) return undefined;
  // Argo CD writes an OCI registry without a scheme.
  const repository = repoURL?.includes("://") ? repoURL : `oci://${repoURL}`;
  const chart = name ? { name, version: targetRevision, repository } : (folder ?? { name: basename(path ?? "") });
  const valuesFiles = (helm?.valueFiles ?? []).flatMap((file) => {
    const fromRoot = /^(?:\$[\w-]+)?\/(.*)/.exec(file)?.[1];
    // A packaged chart's defaults always apply.
    if (!folder && file === "values.yaml") return [];
    const found = fromRoot ? inRepository(context.folder, fromRoot) : folder && inRepository(folder, file, [folder]);
    return !found && helm?.ignoreMissingValueFiles ? [] : required(file, found);
  });
  const { values, valuesObject } = helm ?? {};
  const textLayer = (text: string): Layer => ({
    text,
    save: (assignments) => [
      { object, path: [...at, "helm", "values"], value: editText(kindAndName(object), text, under([0], assignments)) },
    ],
  });
  return {
    name: helm?.releaseName ?? object.metadata.name,
    namespace: valueAt(object, ["spec", "destination", "namespace"])?.toString(),
    chart,
    valuesFiles,
    // Argo CD ignores `values` once there is a `valuesObject`.
    layers: [values && !valuesObject ? textLayer(values) : mapLayer(object, [...at, "helm", "valuesObject"])],
    parameters: (helm?.parameters ?? []).map((parameter, index) => ({
      ...parameter,
      value: parameter.value ?? "",
      save: (value) => ({ object, path: [...at, "helm", "parameters", index, "value"], value }),
    })),
  };
}

function mapLayer(object: KubeObject, at: Path): Layer {
  return {
    text: JSON.stringify(valueAt(object, at) ?? {}),
    save: (assignments) => assignments.map(({ path, value }) => ({ object, path: [...at, ...path], value })),
  };
}

function chartInRepository(context: Context, path: string): string | undefined {
  const metadata = inRepository(context.folder, join(path, "Chart.yaml"));
  return metadata && dirname(metadata);
}

/** The real path of what a declaration names, if this repository has it. Without Git, its root is not known. */
export function inRepository(folder: string, path: string, bases = ancestors(folder)): string | undefined {
  const root = gitRoot(folder);
  return (root ? bases.filter((base) => contains(root, base)).reverse() : bases)
    .filter((base) => existsSync(join(base, path)))
    .map((base) => realpathSync(join(base, path)))
    .find((real) => contains(root ?? "/", real));
}

function required(path: string, found: string | undefined): string {
  if (!found) throw new CannotRender(`its values file ${path} is not in this repository.`);
  return found;
}
