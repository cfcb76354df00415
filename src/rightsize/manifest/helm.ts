import { managerVersion } from "../../images/versions.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { resources } from "../usage.js";
import type { ChartFiles } from "./chart.js";
import type { Assignment } from "./edit.js";
import { valueAt } from "./fields.js";
import { inScratchFolder, parseRendered, type RenderOptions, runHelm, runKustomize } from "./renderers.js";
import type { Placement } from "./source.js";

/** One set of values. A later layer overrides an earlier one. */
export interface Layer {
  /** YAML or JSON. */
  text: string;
  /** It is the chart's own values.yaml. */
  isDefault?: boolean;
  /** Where new values go, whose paths start within the values. Without it, the layer is only read. */
  save?: (assignments: Assignment[]) => Placement[];
  /** Who else reads it, and so keeps it from being edited. */
  sharedWith?: () => Promise<string[]>;
}

/** One `--set`, which overrides every layer. */
export interface Parameter {
  name: string;
  value: string;
  forceString?: boolean | null;
  save?: (value: string) => Placement;
}

export interface Release {
  name: string;
  namespace?: string;
  chart: ChartFiles;
  layers: Layer[];
  parameters: Parameter[];
  /** Flux's post-renderers: each is a kustomization of what Helm printed. */
  postRenderers?: object[];
}

export interface Rendering {
  objects: KubeObject[];
  templates: Map<KubeObject, string | undefined>;
  /** What the templates saw: every layer, merged with the defaults of the chart and its dependencies. */
  values: unknown;
}

/** Helm has no command that prints merged values, so a template of ours does. */
const valuesTemplate = "templates/sendan-values.yaml";
const valuesText =
  "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: values}\njson: {{ toJson .Values | b64enc | quote }}\n";

/** A chart may leave out an autoscaler unless the cluster is known to have its kind. */
const apiVersions = [
  "autoscaling/v2/HorizontalPodAutoscaler",
  "autoscaling.k8s.io/v1",
  "autoscaling.k8s.io/v1/VerticalPodAutoscaler",
  "keda.sh/v1alpha1",
  "keda.sh/v1alpha1/ScaledObject",
  "monitoring.coreos.com/v1",
];

export async function renderRelease(release: Release, options: RenderOptions): Promise<Rendering> {
  const { name, namespace, chart, layers, parameters, postRenderers = [] } = release;
  const layerFile = ({ isDefault }: Layer, index: number) => (isDefault ? "chart/values.yaml" : `values-${index}.yaml`);
  const files = new Map<string, string | Buffer>([...chart].map(([path, content]) => [`chart/${path}`, content]));
  files.set(`chart/${valuesTemplate}`, valuesText);
  for (const [index, layer] of layers.entries()) files.set(layerFile(layer, index), layer.text);
  const args = [
    "template",
    `--namespace=${namespace ?? "default"}`,
    `--kube-version=${managerVersion}`,
    `--api-versions=${apiVersions.join(",")}`,
    "--skip-tests",
    // Helm would fetch whatever URL a schema refers to.
    "--skip-schema-validation",
    ...layers.flatMap((layer, index) => (layer.isDefault ? [] : `--values=${layerFile(layer, index)}`)),
    ...parameters.map(setFlag),
    ...["--", name, "./chart"],
  ];
  const printed = parseRendered(await inScratchFolder(files, (scratch) => runHelm(scratch, args, options)));
  const json = valueAt(printed.find(({ template }) => template === valuesTemplate)?.object, ["json"]);
  const values: unknown = JSON.parse(Buffer.from(String(json ?? ""), "base64").toString() || "{}");
  const templates = new Map(printed.map(({ object, template }) => [object, template]));

  let objects = [...templates.keys()].filter((object) => templates.get(object) !== valuesTemplate);
  for (const kustomization of postRenderers) objects = await postRender(objects, kustomization, options);
  for (const { metadata } of objects) {
    // Helm needs a namespace to render with. Where none is known, the objects are left to fit any.
    if (!metadata.namespace || (!namespace && metadata.namespace === "default")) metadata.namespace = namespace;
  }
  return { objects: [...objects, ...impliedAutoscalers(objects, values)], templates, values };
}

/** As Argo CD passes it: a comma is a part of the value, except in a list. */
function setFlag({ name, value, forceString }: Parameter): string {
  const escaped = /^\{.*\}$/.test(value) ? value : value.replace(/(?<!\\),/g, "\\,");
  return `${forceString ? "--set-string" : "--set"}=${name}=${escaped}`;
}

function postRender(objects: KubeObject[], kustomization: object, options: RenderOptions): Promise<KubeObject[]> {
  const parsed = objects.filter(({ kind }) => kind !== "CustomResourceDefinition");
  const files: [string, string][] = [
    ["all.yaml", parsed.map((object) => `---\n${JSON.stringify(object)}\n`).join("")],
    ["kustomization.yaml", JSON.stringify({ ...kustomization, resources: ["all.yaml"] })],
  ];
  return inScratchFolder(files, (scratch) => runKustomize(scratch, ".", options));
}

/** The values of `helm create` say that there is an autoscaler, even where this chart is not what makes it. */
function impliedAutoscalers(objects: readonly KubeObject[], values: unknown): KubeObject[] {
  const setting = (key: string) => valueAt(values, ["autoscaling", key]);
  const isAutoscaler = ({ kind }: KubeObject) => kind === "HorizontalPodAutoscaler" || kind === "ScaledObject";
  if (setting("enabled") !== true || objects.some(isAutoscaler)) return [];
  const metrics = resources.flatMap((name) => {
    const averageUtilization = Number(setting(`target${name === "cpu" ? "CPU" : "Memory"}UtilizationPercentage`));
    return averageUtilization
      ? { type: "Resource", resource: { name, target: { type: "Utilization", averageUtilization } } }
      : [];
  });
  return objects
    .filter(({ kind }) => kind === "Deployment" || kind === "StatefulSet" || kind === "Rollout")
    .map(({ apiVersion, kind, metadata: { name, namespace } }) => ({
      apiVersion: "autoscaling/v2",
      kind: "HorizontalPodAutoscaler",
      metadata: { name, namespace },
      spec: {
        scaleTargetRef: { apiVersion, kind, name },
        minReplicas: setting("minReplicas"),
        maxReplicas: setting("maxReplicas") ?? setting("minReplicas") ?? 1,
        metrics: structuredClone(metrics),
      },
    }));
}
