// The embedded manager's controllers: `node main.js --settings FILE`. They need no root, and the supervisor restarts them.
import { daemonLog } from "../host/logger.js";
import { credentialsFromFiles } from "../kube/client/in-cluster.js";
import { serveReplica } from "./runtime/serve.js";
import { readSettings } from "./settings.js";

const { client, webhook, shard, leaseSeconds } = readSettings();

await serveReplica({
  client,
  log: daemonLog(),
  address: "127.0.0.1",
  // No other replica waits to take over, and a host that is busy with machines can stall this process for minutes.
  // Losing the Lease would then cost a restart, and only add to the load.
  leaseSeconds: leaseSeconds ?? 300,
  shard,
  webhook: { port: webhook.port, certificate: credentialsFromFiles({ cert: webhook.cert, key: webhook.key }) },
});
