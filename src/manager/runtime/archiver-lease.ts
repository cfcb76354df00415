import { type Cluster, Clusters } from "../../api/cluster.js";
import { systemNamespace } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import { restoreGrainMs } from "../../api/restore.js";
import { defaultShard } from "../../api/shards.js";
import type { CachedStore } from "../../kube/client/store.js";
import { Leases } from "../../kube/objects/kinds.js";
import { type Ref, timestamp } from "../../kube/objects/objects.js";
import { pause } from "../../time.js";

/** A standby takes over within the minute that may be lost, and a short outage of the manager's API stops nothing. */
export const archiverLeaseSeconds = 45;

export function archiverLease(shard: string): Ref {
  return { namespace: systemNamespace, name: shard === defaultShard ? "sendan-archiver" : `sendan-archiver-${shard}` };
}

const lookEveryMs = 10_000;

export interface ArchiverWatch {
  store: CachedStore;
  shard: string;
  holds(cluster: Cluster): boolean;
  onError(error: unknown): void;
  everyMs?: number;
}

/**
 * An archiver that keeps up writes nothing to the Clusters, and neither does one that is dead. So the controllers watch
 * its Lease, and say on each Cluster when it has fallen silent.
 */
export async function watchArchiver(watch: ArchiverWatch, signal: AbortSignal): Promise<void> {
  const { store, shard, onError, everyMs = lookEveryMs } = watch;
  let last: string | undefined;
  // Looks are counted rather than time, since the archiver cannot renew while the API is away or the host stands still.
  for (let silences = 0; !signal.aborted; await pause(everyMs, signal)) {
    try {
      const renewTime = (await store.client.get(Leases, archiverLease(shard)))?.spec?.renewTime;
      [last, silences] = [renewTime, renewTime === last ? silences + 1 : 0];
      if (silences * lookEveryMs >= restoreGrainMs) await reportSilence(watch, renewTime, signal);
    } catch (error) {
      silences = 0;
      onError(error);
    }
  }
}

async function reportSilence(
  { store, holds }: ArchiverWatch,
  since: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  const problem = "the manager's archiver is not running";
  for (const cluster of store.list(Clusters).filter(holds)) {
    const { archive, founded, hosted } = cluster.status ?? {};
    const hasStore = store.get(Providers, { name: cluster.spec.provider })?.spec.backups;
    if (!founded || !hasStore || hosted?.asleep || archive?.problem === problem || signal.aborted) continue;
    const newest = archive?.problem || !archive || !since ? archive?.newest : timestamp(Date.parse(since));
    await store.patch(Clusters, cluster.metadata, { status: { archive: { problem, newest } } }, "status");
    const message = `its latest changes are not being saved: ${problem}`;
    store.record(cluster, { type: "Warning", reason: "ChangesNotSaved", message });
  }
}
