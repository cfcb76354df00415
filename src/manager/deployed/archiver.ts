// The archiver as a pod, beside the manager's.
import { parseArgs } from "node:util";
import { serve } from "@hono/node-server";
import { checkedShard } from "../../api/shards.js";
import { daemonLog } from "../../host/logger.js";
import { Client } from "../../kube/client/client.js";
import { inCluster } from "../../kube/client/in-cluster.js";
import { serveArchiver } from "../runtime/archiver.js";
import { probes } from "../runtime/endpoints.js";
import { managerPorts } from "./names.js";

const { shard } = parseArgs({ options: { shard: { type: "string" } } }).values;
const client = new Client(inCluster());
serve({ fetch: probes(client).fetch, hostname: "0.0.0.0", port: managerPorts.status });
await serveArchiver({ client, log: daemonLog(process.stdout), shard: shard && checkedShard(shard) });
