// Replacing a hosted etcd member whose data is lost. Kubernetes restarts its pod, but cannot make it a member again.
import type { Pod } from "kubernetes-types/core/v1.js";
import type { Cluster } from "../../api/cluster.js";
import { healthyLeader } from "../../domain/quorum.js";
import { stalled, waiting } from "../../domain/reasons/index.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { createdAt, isDeleting, type KubeObject } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import type { EtcdMember, EtcdState } from "../../workload-cluster/workload-cluster.js";
import { etcdHost, etcdPodNames } from "./plan.js";

export type MemberStep = { say?: string } & (
  | { do: "discard-volume"; pod: KubeObject }
  | { do: "remove-member"; via: string; member: EtcdMember }
  | { do: "add-member"; via: string; host: string }
);

export interface UnreadyPod {
  pod: KubeObject;
  /** Its first container ends at once if the volume holds data, and otherwise waits. */
  volume: "empty" | "used" | "unknown";
  unreadyMs: number;
}

/** A first container that has run for this long is waiting, and not just slow to start. */
const seedStartsWithinMs = 30_000;

export function unreadyEtcdPods(cluster: Cluster, objects: KubeObject[], now: number): UnreadyPod[] {
  const names = etcdPodNames(cluster);
  const pods = objects.filter((one) => one.kind === "Pod" && names.includes(one.metadata.name) && !isDeleting(one));
  return pods.flatMap((pod) => {
    const { conditions, initContainerStatuses } = (pod as Pod).status ?? {};
    const ready = conditions?.find(({ type }) => type === "Ready");
    if (ready?.status === "True") return [];
    const { running, terminated } = initContainerStatuses?.[0]?.state ?? {};
    const waits = now - Date.parse(running?.startedAt ?? "") >= seedStartsWithinMs;
    const since = Date.parse(ready?.lastTransitionTime ?? "") || createdAt(pod);
    return { pod, volume: waits ? "empty" : terminated?.exitCode === 0 ? "used" : "unknown", unreadyMs: now - since };
  });
}

export function emptyPods(unready: UnreadyPod[]): string[] {
  return unready.filter(({ volume }) => volume === "empty").map(({ pod }) => pod.metadata.name);
}

/** Members that the host's scheduler could not keep apart, and that would fail together. */
export function membersSharingNodes(cluster: Cluster, objects: KubeObject[]): string[] {
  const pods = objects.filter(({ kind, metadata }) => kind === "Pod" && etcdPodNames(cluster).includes(metadata.name));
  const nodes = pods.map((pod) => (pod as Pod).spec?.nodeName);
  const sharing = pods.filter((_, index) =>
    nodes.some((node, other) => node && other !== index && node === nodes[index]),
  );
  return sharing.map(({ metadata }) => metadata.name).sort();
}

/** Whether this is more than a pod that restarts, so that etcd is worth asking. */
export function isSuspect({ volume, unreadyMs }: UnreadyPod): boolean {
  return volume === "empty" || unreadyMs >= seedStartsWithinMs;
}

/**
 * Whether a member that etcd waits for does not come. The first container of an older image cannot tell that it may.
 */
export function failsToJoin(unready: UnreadyPod[], etcd: EtcdState | undefined): boolean {
  const isAwaited = ({ metadata }: KubeObject) =>
    etcd?.members.some((one) => one.unstarted && one.address === metadata.name);
  return unready.some(({ pod, volume, unreadyMs }) => volume === "empty" && unreadyMs > 300_000 && isAwaited(pod));
}

/**
 * A member with an empty volume leaves etcd, and is added again under a new ID, since the old one has forgotten its votes.
 * Nothing is done unless all the others are healthy. `canRejoin` is false for pods from before they could.
 */
export function replaceMember(
  cluster: Cluster,
  unready: UnreadyPod[],
  etcd: EtcdState,
  canRejoin: boolean,
): Decision<MemberStep> | undefined {
  const { name: clusterName } = cluster.metadata;
  const empty = emptyPods(unready);
  const lost = (wayOut: string) =>
    rest(stalled("VolumeLost", `the data of ${empty.join(", ")} on its host is lost. ${wayOut}`, 10_000));
  const leader = healthyLeader(etcd);
  if (empty.length >= etcdPodNames(cluster).length / 2) return lost(`Run: sendan restore ${clusterName} --at latest`);
  if (empty.length > 1) return lost(`Run: sendan backup ${clusterName} --wait, then sendan restore ${clusterName}`);
  if (!canRejoin) return empty.length > 0 ? lost(`Run: sendan host, then sendan upgrade ${clusterName}`) : undefined;

  const [only] = unready;
  if (!only || !leader || !cluster.spec.healing.enabled) return undefined;
  const { pod, volume, unreadyMs } = only;
  const { name } = pod.metadata;
  const member = etcd.members.find(({ address }) => address === name);
  const others = etcd.members.filter((other) => other !== member && other.healthy);
  if (member?.healthy || others.length < etcdPodNames(cluster).length - 1) return undefined;

  if (volume !== "empty") {
    const isUseless = (!member && volume === "used") || unreadyMs >= parseDuration(cluster.spec.healing.joinWithin);
    return isUseless ? take({ do: "discard-volume", pod, say: `gave ${name} a new volume` }) : undefined;
  }
  const via = leader.address;
  if (!member) return take({ do: "add-member", via, host: etcdHost(cluster, name), say: `added ${name} to etcd` });
  if (!member.unstarted) return take({ do: "remove-member", via, member, say: `removed ${name}, whose data is lost` });
  const advice = "If its image is from an earlier Sendan, run: sendan host";
  return rest({ ...waiting("Joining", `waiting for ${name} to join etcd`, 5000), advice });
}
