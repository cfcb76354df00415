// What a replica of the archiver does, wherever it runs.
import { once } from "node:events";
import { hostname } from "node:os";
import type { Logger } from "pino";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { clusterRef } from "../../api/names.js";
import { defaultShard, holdingShard } from "../../api/shards.js";
import { type ImageService, serveImages } from "../../archiver/images/server.js";
import { archiverKinds, createArchiver } from "../../archiver/index.js";
import type { Connect } from "../../controllers/clouds.js";
import type { Part } from "../../controllers/context.js";
import { messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import { CachedStore } from "../../kube/client/store.js";
import { type ControllerOptions, startController } from "../../kube/controller/controller.js";
import { whileLeading } from "../../kube/controller/election.js";
import { watch } from "../../kube/controller/watches.js";
import { type Kind, refOf } from "../../kube/objects/objects.js";
import { wallClock } from "../../time.js";
import { archiverLease, archiverLeaseSeconds } from "./archiver-lease.js";
import { connect } from "./drivers.js";
import { WatchedInstallation, whyFenced } from "./installation.js";

export interface ArchiverReplica {
  client: Client;
  log: Logger;
  /** The default one, if left out. */
  shard?: string;
  /** Given where the local cloud runs beside it: it then takes archives of images for that cloud. */
  images?: ImageService;
}

/** Runs the archiver whenever this replica leads, and the fleet is this manager's. Ends the process when it must stop. */
export async function serveArchiver({ client, log, shard = defaultShard, images }: ArchiverReplica): Promise<never> {
  const stop = new AbortController();
  for (const name of ["SIGTERM", "SIGINT"]) process.once(name, () => stop.abort());
  const onError = (error: unknown): void => log.warn(messageOf(error));
  const watched = await new WatchedInstallation(client, onError).start(stop.signal);
  const candidate = { client, lease: archiverLease(shard), identity: hostname(), leaseSeconds: archiverLeaseSeconds };

  while (!stop.signal.aborted) {
    const term = AbortSignal.any([stop.signal, watched.changed]);
    const installation = whyFenced(watched.record) ? undefined : watched.record.id;
    if (!installation) await once(term, "abort");
    else {
      const lead = (leading: AbortSignal) =>
        runArchiver({ client, log, shard, images, installation, connect }, leading);
      await whileLeading({ ...candidate, onError }, term, lead);
    }
  }
  process.exit(0);
}

/** Works on the shard's clusters until the signal aborts. */
export async function runArchiver(
  {
    client,
    log,
    shard = defaultShard,
    images,
    ...dependencies
  }: ArchiverReplica & { installation: string; connect: Connect },
  signal: AbortSignal,
): Promise<void> {
  const stopped = signal.aborted || once(signal, "abort");
  const store = new CachedStore(client, archiverKinds, (error) => log.warn(messageOf(error)));
  await store.start(signal);
  const holds = (cluster: Cluster | undefined): boolean => (cluster ? holdingShard(cluster) : defaultShard) === shard;
  const clusterAt = (kind: Kind, key: string): Cluster | undefined => {
    const part = kind.namespaced && kind !== Clusters && (store.get(kind, refOf(key)) as Part | undefined);
    return store.get(Clusters, part ? clusterRef(part) : refOf(key));
  };

  const { context, reconcilers, follow, close } = createArchiver({ ...dependencies, store, holds });
  const queues = Object.entries(reconcilers).map(([controller, reconciler]) => {
    const { kind, watches = [] } = reconciler;
    const handovers = watch(Clusters, {
      fields: holdingShard,
      wakes: (cluster) => (kind === Clusters ? cluster : store.list(kind, { namespace: cluster.metadata.namespace })),
    });
    const options: ControllerOptions = {
      onError: (key, error) => log.warn({ controller, key }, messageOf(error)),
      admit: async (key, pass) => (holds(clusterAt(kind, key)) ? pass() : undefined),
    };
    const runtime = { store, clock: wallClock, signal };
    return startController({ ...reconciler, watches: [...watches, handovers] }, runtime, options);
  });
  follow();
  // Backups matter more, so they go on if this cannot start.
  if (images)
    await serveImages(images, { ...context, client, log }, signal).catch((error) =>
      log.error(`it takes no images: ${messageOf(error)}`),
    );
  log.info("the archiver is running");

  await stopped;
  await Promise.all([close(), ...queues.map((queue) => queue.stop())]);
}
