import type { DaemonSet } from "kubernetes-types/apps/v1.js";
import type { Container, PodSpec } from "kubernetes-types/core/v1.js";
import { safeLocalVolumes, safeToEvict } from "../../api/eviction.js";
import type { Client } from "../../kube/client/client.js";
import { Informer } from "../../kube/client/informer.js";
import { share } from "../../kube/client/sharing.js";
import {
  Claims,
  CsiNodes,
  DaemonSets,
  DisruptionBudgets,
  type Node,
  PersistentVolumes,
  type Pod,
  Pods,
  StorageClasses,
} from "../../kube/objects/kinds.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import type { Scheduling, SchedulingApi } from "../scheduling.js";
import { listAll } from "./informers.js";

const unfinished = "status.phase!=Succeeded,status.phase!=Failed";

const podFields = [
  "nodeName",
  "nodeSelector",
  "affinity",
  "tolerations",
  "topologySpreadConstraints",
  "priority",
  "overhead",
  "resources",
];

function only<T extends object>(fields: T | undefined, names: string[]): T {
  return Object.fromEntries(Object.entries(fields ?? {}).filter(([name]) => names.includes(name))) as T;
}

function forScheduling(spec: PodSpec): PodSpec {
  const slim = (container: Container): Container => only(container, ["name", "resources", "ports", "restartPolicy"]);
  return {
    ...only(spec, podFields),
    containers: spec.containers.map(slim),
    initContainers: spec.initContainers?.map(slim),
    volumes: spec.volumes?.filter((one) => one.hostPath || one.emptyDir || one.persistentVolumeClaim || one.ephemeral),
  };
}

/** Keeps only what scheduling turns on, which is a small part of a pod. */
function compact(object: KubeObject & { spec?: object; status?: object }): void {
  const { kind, metadata } = object;
  metadata.annotations = only(metadata.annotations, [...safeToEvict, safeLocalVolumes]);
  if (kind === Pods.kind) {
    const { spec, status } = object as Pod;
    const conditions = status?.conditions?.filter(({ type }) => type === "PodScheduled");
    Object.assign(object, {
      spec: spec && forScheduling(spec),
      status: { ...only(status, ["nominatedNodeName"]), conditions },
    });
  }
  if (kind === DaemonSets.kind) {
    const { metadata, spec } = (object as DaemonSet).spec?.template ?? {};
    object.spec = { template: { metadata: only(metadata, ["labels"]), spec: spec && forScheduling(spec) } };
  }
  if (kind === Claims.kind || kind === PersistentVolumes.kind) {
    const spec = only(object.spec, ["volumeName", "storageClassName", "csi", "nodeAffinity"]);
    Object.assign(object, { spec, status: undefined });
  } else share(object, "spec");
}

function watchesOver(client: Client) {
  return {
    pods: new Informer(client, Pods, { fields: unfinished, compact }),
    daemonSets: new Informer(client, DaemonSets, { compact }),
    budgets: new Informer(client, DisruptionBudgets, { compact }),
    claims: new Informer(client, Claims, { compact }),
    volumes: new Informer(client, PersistentVolumes, { compact }),
    storageClasses: new Informer(client, StorageClasses, { compact }),
    csiNodes: new Informer(client, CsiNodes, { compact }),
  };
}

export class KubeScheduling implements SchedulingApi {
  #open?: { watches: ReturnType<typeof watchesOver>; stop: AbortController };

  constructor(
    readonly client: Client,
    readonly nodes: () => Node[],
    readonly closed: AbortSignal,
    readonly changed: () => void,
  ) {
    closed.addEventListener("abort", () => this.forget());
  }

  async view(): Promise<Scheduling> {
    this.closed.throwIfAborted();
    if (!this.#open) {
      this.#open = { watches: watchesOver(this.client), stop: new AbortController() };
      for (const watch of Object.values(this.#open.watches)) watch.onChange(this.changed).start(this.#open.stop.signal);
    }
    return { ...(await listAll(this.#open.watches)), nodes: this.nodes() };
  }

  forget(): void {
    this.#open?.stop.abort();
    this.#open = undefined;
  }
}
