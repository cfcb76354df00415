import type { PodSpec } from "kubernetes-types/core/v1.js";
import { labels, taints } from "../../api/names.js";
import type { KubeObject } from "../../kube/objects/objects.js";

type Workload = KubeObject & { spec?: { template?: { spec?: PodSpec } } };

/**
 * Upstream manifests know nothing of Sendan's taints. So a replacement's DaemonSets run where the replaced one's did,
 * and its other pods that need no pod network may start on a node that is still waiting for one.
 */
export function scheduledLike(replaced: Workload[], object: Workload): Workload {
  const pod = object.spec?.template?.spec;
  const model = replaced.find(({ kind }) => kind === "DaemonSet")?.spec?.template?.spec;
  if (!pod || !model) return object;
  const placed = (more: Pick<PodSpec, "tolerations" | "nodeSelector">): Workload => {
    const tolerations = [...(pod.tolerations ?? []), ...(more.tolerations ?? [])];
    const spec = { ...pod, tolerations, nodeSelector: { ...pod.nodeSelector, ...more.nodeSelector } };
    return { ...object, spec: { ...object.spec, template: { ...object.spec?.template, spec } } };
  };
  if (object.kind === "DaemonSet") return placed(model);
  const beforeTheNetwork = [taints.joining, "node.kubernetes.io/not-ready"];
  return pod.hostNetwork
    ? placed({ tolerations: beforeTheNetwork.map((key) => ({ key, operator: "Exists", effect: "NoSchedule" })) })
    : object;
}

/** A hosted cluster has no control-plane node, so what would run on one runs on the workers. */
export function withoutControlPlane(object: Workload): Workload {
  if (!object.spec?.template?.spec) return object;
  const pod = structuredClone(object.spec.template.spec);
  if (pod.nodeSelector?.[labels.role] === "control-plane") {
    pod.nodeSelector[labels.role] = "worker";
    pod.tolerations = [{ effect: "NoSchedule", operator: "Exists" }];
  }
  const terms = pod.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  for (const { key, operator, values } of terms.flatMap((term) => term.matchExpressions ?? [])) {
    if (key !== labels.role || operator !== "In" || !values?.includes("control-plane")) continue;
    values.push("worker");
    // A strict spread would wait for workers whose taints keep it off, and hold others against the autoscaler.
    for (const spread of pod.topologySpreadConstraints ?? []) spread.whenUnsatisfiable = "ScheduleAnyway";
  }
  return { ...object, spec: { ...object.spec, template: { ...object.spec.template, spec: pod } } };
}
