import { healthyLeader, healthyPeers } from "../../domain/quorum.js";
import { expecting, waiting } from "../../domain/reasons/index.js";
import { type Decision, rest } from "../../kube/controller/reconcile.js";
import { ready } from "../../kube/objects/conditions.js";
import type { EtcdMember, EtcdState } from "../../workload-cluster/workload-cluster.js";
import { type CorruptionStep, mendCorruption } from "./corruption.js";

export interface SeenDatabase {
  etcd: EtcdState;
  /** By member ID. Asked for only while etcd says that it is corrupt. */
  checksums?: Record<string, string | undefined>;
  quotaBytes: number;
  /** A member is being added or removed. */
  changing: boolean;
}

export type DatabaseStep = { say?: string } & (
  | { do: "compact" | "disarm"; via: string }
  | { do: "defragment"; member: EtcdMember }
  | CorruptionStep
);

export const checkEveryMs = 60_000;

/** Defragmenting blocks a member, so it is done to one at a time, and only while all the others are well. */
export function decide({ etcd, checksums = {}, quotaBytes, changing }: SeenDatabase): Decision<DatabaseStep> {
  const leader = healthyLeader(etcd);
  if (!leader) return rest(expecting("NoQuorum", "waiting for etcd to have a leader", checkEveryMs));
  if (etcd.corrupt) return mendCorruption(etcd, leader, checksums);
  const followers = healthyPeers(etcd, leader);
  const soon = (...steps: DatabaseStep[]): Decision<DatabaseStep> => ({
    steps,
    condition: waiting("Tidying", "tidying", 2000),
  });

  // A full database takes no writes anyway, so nothing is gained by waiting.
  if (etcd.full) {
    return soon(
      { do: "compact", via: leader.address, say: "etcd is full: dropped its history" },
      ...[...followers, leader].map(defragment),
      { do: "disarm", via: leader.address, say: "etcd takes writes again" },
    );
  }

  const bloated = (member: EtcdMember): boolean =>
    member.bytes - member.bytesInUse > Math.max(member.bytes / 2, quotaBytes / 20);
  if (!changing && followers.length === etcd.members.length - 1) {
    const follower = followers.find(bloated);
    const [successor] = followers;
    if (follower) return soon(defragment(follower));
    if (bloated(leader))
      return soon(successor ? { do: "move-leader", from: leader, to: successor } : defragment(leader));
  }
  return rest(ready("etcd has room", checkEveryMs));
}

function defragment(member: EtcdMember): DatabaseStep {
  return { do: "defragment", member, say: `defragmented the etcd member at ${member.address}` };
}
