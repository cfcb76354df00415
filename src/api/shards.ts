import { InputError } from "../errors.js";
import type { Cluster } from "./cluster.js";
import { labels } from "./names.js";

/** This shard has the clusters with no shard label, and does all that concerns the fleet as a whole. */
export const defaultShard = "default";

export function wantedShard({ metadata }: Cluster): string {
  return metadata.labels?.[labels.shard] || defaultShard;
}

export function holdingShard({ status }: Cluster): string {
  return status?.shard ?? defaultShard;
}

/** The name of a further shard, which is also part of a Lease's and a Deployment's. */
export function checkedShard(name: string): string {
  if (name !== defaultShard && /^[a-z0-9]([-a-z0-9]{0,28}[a-z0-9])?$/.test(name)) return name;
  const rule = `Use at most 30 lower-case letters, digits and hyphens, and not "${defaultShard}", which always runs.`;
  throw new InputError(`"${name}" cannot name a shard. ${rule}`);
}
