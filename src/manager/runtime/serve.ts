// What a replica of the controllers does, wherever it runs.
import { once } from "node:events";
import { createServer, type Server } from "node:https";
import { hostname } from "node:os";
import { setFlagsFromString } from "node:v8";
import { serve } from "@hono/node-server";
import type { Logger } from "pino";
import { defaultShard } from "../../api/shards.js";
import { messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import type { Credentials } from "../../kube/client/transport.js";
import { whileLeading } from "../../kube/controller/election.js";
import { sameJson } from "../../kube/objects/merge-patch.js";
import { pause } from "../../time.js";
import { runControllers } from "./controllers.js";
import { connect } from "./drivers.js";
import { endpoints, probes } from "./endpoints.js";
import { ensureInstallation, WatchedInstallation, whyFenced } from "./installation.js";
import { Metrics } from "./metrics.js";
import { shardLease } from "./shard.js";

export interface Replica {
  client: Client;
  log: Logger;
  address: string;
  /** The default one, if left out. */
  shard?: string;
  /** The certificate is asked for again every two seconds, since it is renewed in place. */
  webhook: { port: number; certificate: () => Credentials; isKey?: (key: string) => boolean };
  /** Serves the probes as plain HTTP too. */
  statusPort?: number;
  /** How long others wait for it, should it fall silent. */
  leaseSeconds?: number;
  /** Done at the start of each term as leader. */
  onLeading?: () => Promise<unknown>;
}

/** Serves the webhook, and runs the controllers whenever this replica leads. Ends the process when it must stop. */
export async function serveReplica(replica: Replica): Promise<never> {
  const { client, log, address, webhook, statusPort } = replica;
  // Left to itself, V8 lets a large heap grow fourfold between collections.
  setFlagsFromString("--heap-growing-percent=15");
  const stop = new AbortController();
  for (const name of ["SIGTERM", "SIGINT"]) process.once(name, () => stop.abort());
  const installation = await new WatchedInstallation(client, (error) => log.warn(messageOf(error))).start(stop.signal);

  const metrics = new Metrics(replica.shard);
  const { fetch } = endpoints({ client, metrics, installation, isWebhookKey: webhook.isKey });
  let serverOptions = webhook.certificate();
  const https = serve({ fetch, hostname: address, port: webhook.port, createServer, serverOptions }) as Server;
  // An API server keeps an idle connection for 90 s, and fails a review that it sends just as this end closes it.
  https.keepAliveTimeout = 120_000;
  setInterval(() => {
    if (sameJson(serverOptions, webhook.certificate())) return;
    serverOptions = webhook.certificate();
    https.setSecureContext(serverOptions);
  }, 2000);
  if (statusPort) serve({ fetch: probes(client).fetch, hostname: address, port: statusPort });

  while (!stop.signal.aborted) {
    const term = AbortSignal.any([stop.signal, installation.changed]);
    if (!installation.record.id) {
      await ensureInstallation(client).catch((error) => log.warn(messageOf(error)));
      await pause(5000, term);
      continue;
    }
    const fenced = whyFenced(installation.record);
    if (fenced) log.warn(`the controllers stand still: ${fenced}`);
    await (fenced ? once(term, "abort") : lead(replica, metrics, term));
  }
  process.exit(0);
}

function lead(replica: Replica, metrics: Metrics, term: AbortSignal): Promise<void> {
  const { client, log, shard = defaultShard, leaseSeconds, onLeading } = replica;
  const onError = (error: unknown): void => log.warn(messageOf(error));
  // A restarted process has the name of the one before it, so it need not wait for the Lease to run out.
  return whileLeading(
    { client, lease: shardLease(shard), identity: hostname(), leaseSeconds, onError },
    term,
    async (leading) => {
      // A step that is still under way when another may lead must not be finished.
      let cutOff: NodeJS.Timeout | undefined;
      leading.addEventListener("abort", () => {
        cutOff = setTimeout(() => process.exit(term.aborted ? 0 : 1), 2000);
      });
      await onLeading?.();
      await runControllers({ client, connect, log, metrics, shard }, leading);
      if (!term.aborted) process.exit(1);
      clearTimeout(cutOff);
    },
  );
}
