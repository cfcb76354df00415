// How add-ons' objects use a Secret, which decides whether it can be sealed.
import type { PodTemplateSpec } from "kubernetes-types/core/v1.js";
import { isRecord } from "../../kube/objects/merge-patch.js";
import type { KubeObject } from "../../kube/objects/objects.js";

interface WorkloadSpec {
  template?: PodTemplateSpec;
  jobTemplate?: { spec?: WorkloadSpec };
  updateStrategy?: { type?: string };
}

export type Workload = KubeObject & { spec?: WorkloadSpec };

/** The template of a workload whose pods follow it. That of a Job cannot be changed at all. */
export function podTemplate({ apiVersion, kind = "", spec }: Workload): PodTemplateSpec | undefined {
  if (apiVersion === "batch/v1" && kind === "CronJob") return spec?.jobTemplate?.spec?.template;
  const rolls = apiVersion === "apps/v1" && ["DaemonSet", "Deployment", "StatefulSet"].includes(kind);
  return rolls && spec?.updateStrategy?.type !== "OnDelete" ? spec?.template : undefined;
}

export function namespaceOf({ metadata }: KubeObject): string {
  return metadata.namespace ?? "default";
}

export function mounts(workload: Workload, secret: KubeObject): boolean {
  const volumes = podTemplate(workload)?.spec?.volumes;
  const isNamed = Array.isArray(volumes) && volumes.some((it) => it?.secret?.secretName === secret.metadata.name);
  return isNamed && namespaceOf(workload) === namespaceOf(secret);
}

/** Whether it names the Secret, as in a variable, a pull secret or a role's rule. `mounts` tells of the rest. */
export function usesOtherwise(object: Workload, secret: KubeObject): boolean {
  const template = podTemplate(object);
  const isLocal = namespaceOf(object) === namespaceOf(secret);
  if (template) {
    const { volumes, ...pod } = template.spec ?? {};
    const others = Array.isArray(volumes) ? volumes.filter((volume) => !volume?.secret) : [];
    return isLocal && names([pod, others], secret.metadata.name);
  }
  const mayRefer = object.kind !== "CustomResourceDefinition" && (isLocal || !object.metadata.namespace);
  return mayRefer && names({ ...object, metadata: undefined }, secret.metadata.name);
}

/** Kubernetes' APIs, and nearly all others, name a Secret in or below a field that has the word in its own name. */
function names(node: unknown, name: string, isOfSecrets = false): boolean {
  if (Array.isArray(node)) return node.some((item) => names(item, name, isOfSecrets));
  if (!isRecord(node)) return isOfSecrets && node === name;
  const isRule = Array.isArray(node.resources) && node.resources.includes("secrets");
  return Object.entries(node).some(([key, value]) => names(value, name, isOfSecrets || isRule || /secret/i.test(key)));
}
