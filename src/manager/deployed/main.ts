// The manager as a pod, on the Kubernetes whose API holds its resources.
import { readFile } from "node:fs/promises";
import { parseArgs } from "node:util";
import { checkedShard } from "../../api/shards.js";
import { messageOf } from "../../errors.js";
import { daemonLog } from "../../host/logger.js";
import { Client } from "../../kube/client/client.js";
import { inCluster } from "../../kube/client/in-cluster.js";
import { waitFor } from "../../time.js";
import { applyAll } from "../manifests/definitions.js";
import { serveReplica } from "../runtime/serve.js";
import { bakedAddonsFile, managerPorts } from "./names.js";
import { webhookCertificate } from "./webhook-certificate.js";

const { shard } = parseArgs({ options: { shard: { type: "string" } } }).values;
const log = daemonLog(process.stdout);
const client = new Client(inCluster());
const addons = JSON.parse(await readFile(bakedAddonsFile, "utf8"));

const renew = webhookCertificate(client);
let certificate = await waitFor("the webhook's certificate", renew);
setInterval(async () => {
  certificate = (await renew().catch((error) => log.warn(messageOf(error)))) ?? certificate;
}, 10_000);

await serveReplica({
  client,
  log,
  address: "0.0.0.0",
  webhook: {
    port: managerPorts.webhook,
    certificate: () => ({ cert: certificate.cert, key: certificate.key }),
    isKey: (key) => certificate.isKey(key),
  },
  statusPort: managerPorts.status,
  shard: shard && checkedShard(shard),
  onLeading: shard
    ? undefined
    : () => waitFor("the built-in Addons to be applied", () => applyAll(client, addons).then(() => true)),
});
