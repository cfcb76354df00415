// When etcd finds that its members' data differ, it refuses all writes until the alarm is cleared.

import { stalled } from "../../domain/reasons/index.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import type { EtcdMember, EtcdState } from "../../workload-cluster/workload-cluster.js";

export type CorruptionStep = { say?: string } & (
  | { do: "move-leader"; from: EtcdMember; to: EtcdMember }
  | { do: "remove-member"; via: string; member: EtcdMember }
  | { do: "clear-corruption"; via: string }
);

/**
 * The alarm may name a sound member, if the leader is the damaged one. So the data that most voters hold counts as right.
 * A member with other data is taken out of etcd, and is then replaced like any that has failed.
 */
export function mendCorruption(
  { members }: EtcdState,
  leader: EtcdMember,
  checksums: Record<string, string | undefined>,
): Decision<CorruptionStep> {
  const voters = members.filter(({ learner }) => !learner);
  const agreeing = (member: EtcdMember): EtcdMember[] =>
    checksums[member.id] ? voters.filter(({ id }) => checksums[id] === checksums[member.id]) : [];
  const sound = voters.find((member) => agreeing(member).length > voters.length / 2);
  if (!sound) {
    const cause = "etcd takes no writes, since its members' data differ, and no majority of them agrees";
    return rest(stalled("DatabaseCorrupt", `${cause}. Start any that are down, or run: sendan restore`, 5000));
  }
  const damaged = members.find(({ id }) => checksums[id] && checksums[id] !== checksums[sound.id]);
  if (!damaged) return take({ do: "clear-corruption", via: leader.address, say: "etcd's members agree again" });
  if (damaged === leader) return take({ do: "move-leader", from: leader, to: sound });
  const say = `removed the etcd member at ${damaged.address}, whose data is corrupt`;
  return take({ do: "remove-member", via: leader.address, member: damaged, say });
}
