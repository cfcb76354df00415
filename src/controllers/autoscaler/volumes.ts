// Where a pod's persistent volumes let it run.
import type { NodeSelectorTerm } from "kubernetes-types/core/v1.js";
import type { Pod } from "../../kube/objects/kinds.js";
import { type KubeObject, namespacedName } from "../../kube/objects/objects.js";
import type { Scheduling } from "../../workload-cluster/scheduling.js";

export interface PodVolume {
  /** Its claim. Pods that share one take up one attachment. */
  claim: string;
  driver?: string;
  /** A node must match one of these, if there are any. */
  terms?: NodeSelectorTerm[];
}

export type PodWithVolumes = Pod & { persistentVolumes?: PodVolume[] };

/** The pods, each with the volumes that its claims are bound to, or would get from their class. */
export function withVolumes({ pods, claims, volumes, storageClasses }: Scheduling): PodWithVolumes[] {
  const byKey = <T extends KubeObject>(all: T[]): Map<string, T> =>
    new Map(all.map((one) => [namespacedName(one.metadata), one]));
  const known = { claims: byKey(claims), volumes: byKey(volumes), classes: byKey(storageClasses) };

  const lookUp = (claim: string): PodVolume => {
    const { volumeName = "", storageClassName = "" } = known.claims.get(claim)?.spec ?? {};
    const bound = known.volumes.get(namespacedName({ name: volumeName }))?.spec;
    if (bound) return { claim, driver: bound.csi?.driver, terms: bound.nodeAffinity?.required?.nodeSelectorTerms };
    const { provisioner, allowedTopologies } = known.classes.get(namespacedName({ name: storageClassName })) ?? {};
    const terms = allowedTopologies?.map(({ matchLabelExpressions = [] }) => ({
      matchExpressions: matchLabelExpressions.map((rule) => ({ ...rule, operator: "In" })),
    }));
    return { claim, driver: provisioner, terms };
  };

  return pods.map((pod) => {
    const { namespace, name } = pod.metadata;
    const names = (pod.spec?.volumes ?? []).flatMap((volume) =>
      volume.ephemeral ? `${name}-${volume.name}` : (volume.persistentVolumeClaim?.claimName ?? []),
    );
    const persistentVolumes = names.map((claim) => lookUp(namespacedName({ namespace, name: claim })));
    return names.length > 0 ? { ...pod, persistentVolumes } : pod;
  });
}

/** By CSI driver: how many volumes the node can attach. */
export function attachLimits({ csiNodes }: Scheduling, node: string | undefined): Record<string, number | undefined> {
  const drivers = csiNodes.find(({ metadata }) => metadata.name === node)?.spec.drivers ?? [];
  return Object.fromEntries(drivers.map(({ name, allocatable }) => [name, allocatable?.count]));
}
