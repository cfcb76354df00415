import type { Condition } from "../kube/objects/conditions.js";
import type { EtcdMember, EtcdState } from "../workload-cluster/workload-cluster.js";
import { waiting } from "./reasons/index.js";

/** For this long, an etcd that seems to have lost its quorum may only be electing a leader. */
export const electionMs = 30_000;

/** The member to send requests to. There is none without a quorum. */
export function healthyLeader({ members }: EtcdState): EtcdMember | undefined {
  return members.find((member) => member.leader && member.healthy);
}

/** The healthy voting members other than this one. */
export function healthyPeers({ members }: EtcdState, member: EtcdMember): EtcdMember[] {
  return members.filter((other) => other.id !== member.id && !other.learner && other.healthy);
}

/** Whether the members that would remain still make a quorum among themselves. */
export function canLose(etcd: EtcdState, member: EtcdMember): boolean {
  const remaining = etcd.members.filter((other) => other.id !== member.id && !other.learner);
  return healthyPeers(etcd, member).length > remaining.length / 2;
}

/** etcd refuses to change its members while the last change settles, so a refusal is a wait and no error. */
export function waitUnless(done: boolean, forWhat = "etcd's members to settle"): Condition | undefined {
  return done ? undefined : waiting("WaitingForEtcd", `waiting for ${forWhat}`, 500);
}
