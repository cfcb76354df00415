// The embedded manager's controllers: `node main.js --settings FILE`. They need no root, and the supervisor restarts them.
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { daemonLog } from "../host/logger.js";
import { Client } from "../kube/client/client.js";
import { credentialsFromFiles } from "../kube/client/in-cluster.js";
import { serveReplica } from "./runtime/serve.js";

/** Paths of PEM files, which are renewed in place. */
interface Settings {
  server: string;
  ca: string;
  cert: string;
  key: string;
  shard?: string;
  leaseSeconds?: number;
  webhook: { port: number; cert: string; key: string };
}

const { values } = parseArgs({ options: { settings: { type: "string", default: "" } } });
const settings: Settings = JSON.parse(readFileSync(values.settings, "utf8"));
const { server, ca, cert, key, webhook, shard } = settings;

await serveReplica({
  client: new Client({ server, credentials: credentialsFromFiles({ ca, cert, key }) }),
  log: daemonLog(),
  address: "127.0.0.1",
  // No other replica waits to take over, and a host that is busy with machines can stall this process for many seconds.
  leaseSeconds: settings.leaseSeconds ?? 90,
  shard,
  webhook: { port: webhook.port, certificate: credentialsFromFiles({ cert: webhook.cert, key: webhook.key }) },
});
