import type { DaemonSet } from "kubernetes-types/apps/v1.js";
import type { PersistentVolume, PersistentVolumeClaim } from "kubernetes-types/core/v1.js";
import type { CSINode, StorageClass } from "kubernetes-types/storage/v1.js";
import type { DisruptionBudget, Named, Node, Pod } from "../kube/objects/kinds.js";

/** What decides where a cluster's pods can run. */
export interface Scheduling {
  nodes: Node[];
  /** Those that have not finished. */
  pods: Pod[];
  daemonSets: Named<DaemonSet>[];
  budgets: DisruptionBudget[];
  claims: Named<PersistentVolumeClaim>[];
  volumes: Named<PersistentVolume>[];
  storageClasses: Named<StorageClass>[];
  csiNodes: Named<CSINode>[];
}

export const nothingScheduled: Scheduling = {
  ...{ nodes: [], pods: [], daemonSets: [], budgets: [] },
  ...{ claims: [], volumes: [], storageClasses: [], csiNodes: [] },
};

/** Watching pods costs memory, so it is done only for clusters that autoscale. */
export interface SchedulingApi {
  /** From memory, once it has been asked for. */
  view(): Promise<Scheduling>;
  /** Stops the watches until the next `view`. */
  forget(): void;
}
