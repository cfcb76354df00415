// A whole manager in the test's process: a real API server, two replicas of the webhook, and the controllers on `sim`.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer as createHttpsServer } from "node:https";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { serve } from "@hono/node-server";
import pino from "pino";
import { Clusters } from "../../src/api/cluster.js";
import { systemNamespace } from "../../src/api/names.js";
import { Providers } from "../../src/api/provider.js";
import { Client } from "../../src/kube/client/client.js";
import { credentialsFromFiles } from "../../src/kube/client/in-cluster.js";
import { hasCode } from "../../src/kube/client/transport.js";
import { whileLeading } from "../../src/kube/controller/election.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { Secrets } from "../../src/kube/objects/kinds.js";
import { admission } from "../../src/manager/admission/webhook.js";
import { installObjects } from "../../src/manager/embedded/contents.js";
import { certFile, keyFile } from "../../src/manager/embedded/state.js";
import { runArchiver } from "../../src/manager/runtime/archiver.js";
import { archiverLease } from "../../src/manager/runtime/archiver-lease.js";
import { runControllers } from "../../src/manager/runtime/controllers.js";
import { readInstallation } from "../../src/manager/runtime/installation.js";
import { defaultTimings } from "../../src/providers/sim/clock.js";
import { startSim } from "../../src/providers/sim/daemon.js";
import { connectSim } from "../../src/providers/sim/index.js";
import { waitFor } from "../../src/time.js";
import { startApiServer } from "./api-server.js";

export type SimulatedManager = Awaited<ReturnType<typeof startSimulatedManager>>;

/**
 * Its Provider is `sim`. The controllers and the webhooks have only the rights that they have in production.
 * `claims` gives its clusters the claims of a real API server.
 */
export async function startSimulatedManager({ apiAccess = {}, claims = undefined } = {}) {
  const server = await startApiServer({ apiAccess });
  const { client: admin, state } = server;
  await installObjects(admin, { state });
  const files = { ca: certFile(state, "ca"), cert: certFile(state, "controllers"), key: keyFile(state, "controllers") };
  const clients = [0, 1].map(() => new Client({ ...server.connection, credentials: credentialsFromFiles(files) }));
  const webhooks = await startWebhooks(state, clients);

  const timings = Object.fromEntries(Object.keys(defaultTimings).map((name) => [name, 20]));
  const sim = await startSim(join(state.folder, "sim"), { timings });
  await admin.create(Secrets, { metadata: { namespace: systemNamespace, name: "provider-sim" } });
  const spec = { type: "sim", pollEvery: "1s", backups: { directory: join(state.folder, "backups") } };
  await admin.create(Providers, { metadata: { name: "sim" }, spec });

  const running = new AbortController();
  const simulated = connectSim(sim.endpoint);
  const connectCluster = (access, changed) => ({
    ...simulated.connectCluster(access, changed),
    claims: claims(() => changed({ of: "claims" })),
  });
  const drivers = claims ? { ...simulated, connectCluster } : simulated;
  await waitFor("the controllers' rights", () => clients[0].list(Secrets, { namespace: systemNamespace }));
  const log = pino(pino.destination({ dest: join(state.folder, "controllers.log"), sync: true }));
  const controllers = runControllers({ client: clients[0], connect: () => drivers, log }, running.signal);
  const installation = (await readInstallation(admin)).id;
  const candidate = { client: clients[0], lease: archiverLease("default"), identity: "test", leaseSeconds: 90 };
  const archiver = whileLeading(candidate, running.signal, (leading) =>
    runArchiver({ client: clients[0], connect: () => drivers, log, installation }, leading),
  );
  await waitFor("the Provider", async () => {
    const { state, message } = currentCondition(await admin.get(Providers, { name: "sim" }));
    if (state !== "ready") throw new Error(message);
    return true;
  });
  const unknown = { metadata: { namespace: "default", name: "probe" }, spec: { version: "1.0.0" } };
  const isRefused = (error) => hasCode(error, 400);
  await waitFor("the webhook", () => admin.create(Clusters, unknown, { dryRun: true }).then(() => false, isRefused));

  async function stop() {
    running.abort();
    await Promise.all([controllers, archiver]);
    webhooks.close();
    await Promise.all(clients.map((client) => client.close()));
    await sim.stop();
    await server.stop();
  }
  return { ...server, admin, reviews: webhooks.reviews, stop };
}

/** Connections are dealt out in turn, as a Service would. `reviews` counts each replica's. */
async function startWebhooks(state, clients: Client[]) {
  const reviews = clients.map(() => 0);
  const serverOptions = {
    keepAliveTimeout: 120_000,
    cert: readFileSync(certFile(state, "webhook")),
    key: readFileSync(keyFile(state, "webhook")),
  };
  const replicas = clients.map((client, index) => {
    const app = admission(client);
    const fetch = (request) => {
      reviews[index]++;
      return app.fetch(request);
    };
    const options = { createServer: createHttpsServer, serverOptions, overrideGlobalObjects: false };
    return serve({ fetch, hostname: "127.0.0.1", port: 0, ...options });
  });
  await Promise.all(replicas.map((replica) => once(replica, "listening")));
  let turn = 0;
  const front = createServer((socket) => {
    const { port } = replicas[turn++ % replicas.length].address();
    pipeline(socket, connect(port, "127.0.0.1"), socket, () => {});
  }).listen(state.ports.webhook, "127.0.0.1");
  const close = () => {
    for (const server of [front, ...replicas]) server.close();
  };
  return { reviews, close };
}
