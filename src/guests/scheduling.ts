import type { DaemonSet } from "kubernetes-types/apps/v1.js";
import type { Container, PodSpec } from "kubernetes-types/core/v1.js";
import { safeToEvict } from "../api/autoscale.js";
import type { Client } from "../kube/client.js";
import { Informer } from "../kube/informer.js";
import { DaemonSets, DisruptionBudgets, type Node, type Pod, Pods } from "../kube/kinds.js";
import type { KubeObject } from "../kube/objects.js";
import { share } from "../kube/sharing.js";
import type { GuestScheduling, Scheduling } from "../providers/guest-scheduling.js";

const unfinished = "status.phase!=Succeeded,status.phase!=Failed";

const podFields = [
  "nodeName",
  "nodeSelector",
  "affinity",
  "tolerations",
  "topologySpreadConstraints",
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
    volumes: spec.volumes?.filter(({ hostPath }) => hostPath).slice(0, 1),
  };
}

/** Keeps only what scheduling turns on, which is a small part of a pod. */
function compact(object: KubeObject & { spec?: object; status?: object }): void {
  const { kind, metadata } = object;
  metadata.annotations = only(metadata.annotations, safeToEvict);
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
  share(object, "spec");
}

function watchesOver(client: Client) {
  return {
    pods: new Informer(client, Pods, { fields: unfinished, compact }),
    daemonSets: new Informer(client, DaemonSets, { compact }),
    budgets: new Informer(client, DisruptionBudgets, { compact }),
  };
}

export class KubeScheduling implements GuestScheduling {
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
    const { watches } = this.#open;
    await Promise.all(Object.values(watches).map((watch) => watch.synced(15_000)));
    const { pods, daemonSets, budgets } = watches;
    return { nodes: this.nodes(), pods: pods.list(), daemonSets: daemonSets.list(), budgets: budgets.list() };
  }

  forget(): void {
    this.#open?.stop.abort();
    this.#open = undefined;
  }
}
