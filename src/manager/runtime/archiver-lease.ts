import { systemNamespace } from "../../api/names.js";
import { defaultShard } from "../../api/shards.js";
import type { Ref } from "../../kube/objects/objects.js";

/** A standby takes over within the minute that may be lost, and a short outage of the manager's API stops nothing. */
export const archiverLeaseSeconds = 45;

export function archiverLease(shard: string): Ref {
  return { namespace: systemNamespace, name: shard === defaultShard ? "sendan-archiver" : `sendan-archiver-${shard}` };
}
