// Cases in which carrying on would do harm, so the controllers stop and say why.
import { expect, test } from "vitest";
import { Addons } from "../../src/api/addon.js";
import { Backups } from "../../src/api/backup.js";
import { Clusters } from "../../src/api/cluster.js";
import { Machines } from "../../src/api/machine.js";
import { Providers } from "../../src/api/provider.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { Secrets } from "../../src/kube/objects/kinds.js";
import { confirmRest } from "./outcome.js";
import { callsTo, running, stepsFor, untilReason } from "./scenario.js";

test("a restore from a damaged file changes nothing, and can be called off", async () => {
  const sim = await running();
  await sim.backUp("monday");
  for (const [key, file] of sim.files) sim.files.set(key, file.subarray(0, -1));
  sim.change({ restore: { backup: "monday", id: "first" } });
  await untilReason(sim, "BadBackup", "1m");
  sim.change({ restore: null });
  await sim.converge();
  expect(callsTo(sim, "create machines")).toEqual([]);
});

test("an old manifest that still names a finished restore does not run it again", async () => {
  const sim = await running();
  await sim.backUp("monday");
  for (const id of ["first", "second"]) {
    sim.change({ restore: { backup: "monday", id } });
    await sim.converge();
  }
  sim.change({ restore: { backup: "monday", id: "first" } });
  await sim.run("5m");
  expect(sim.steps.filter((step) => step.do === "begin-restore")).toHaveLength(2);
  expect(stepsFor(sim, "shop")).toContain("begin-restore");
  expect(callsTo(sim, "create machines")).not.toEqual([]);
});

test("scheduled backups that keep failing show on the Cluster", async () => {
  const sim = await running({ backup: { every: "10m" } });
  sim.fate = ({ name }) => (name === "snapshot" ? "refused" : "answered");
  await untilReason(sim, "BackupFailing", "45m");
  sim.fate = () => "answered";
  await sim.converge();
});

test.each([
  ["lost", (api, { metadata }) => api.delete(Secrets, metadata)],
  ["damaged", (api, { metadata }) => api.patch(Secrets, metadata, { data: { "keys.json": btoa('{"keys": hunter2') } })],
])("with its keys %s, a cluster gets no new ones and nothing is replaced, until they are back", async (_, spoil) => {
  const sim = await running();
  await sim.backUp("monday");
  const secret = sim.api.list(Secrets).find(({ data }) => data["keys.json"]);
  const servers = () => sim.servers().map(({ id }) => id);
  const before = servers();
  spoil(sim.api, secret);
  await untilReason(sim, "KeysLost", "1m");
  sim.restartManager();
  await sim.run("30m");
  const conditions = [Clusters, Backups, Machines].flatMap((kind) =>
    sim.api.list(kind).map((one) => currentCondition(one)),
  );
  expect(new Set(conditions.map(({ state, reason }) => `${state} ${reason}`))).toEqual(new Set(["stalled KeysLost"]));
  expect(JSON.stringify(conditions)).not.toContain("hunter2");
  expect([stepsFor(sim, "shop"), servers()]).toEqual([[], before]);

  const { name, namespace, labels } = secret.metadata;
  if (sim.api.get(Secrets, secret.metadata)) sim.api.delete(Secrets, secret.metadata);
  sim.api.create(Secrets, { metadata: { name, namespace, labels }, data: secret.data });
  await sim.converge();
  expect([currentCondition(sim.api.list(Backups)[0]).state, servers()]).toEqual(["ready", before]);
});

test("of two Addons that name one object, the newer is refused", async () => {
  const sim = await running();
  for (const name of ["older", "newer"]) {
    const object = {
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: "motd", namespace: "default" },
      data: { name },
    };
    sim.api.create(Addons, { metadata: { name }, spec: { manifests: JSON.stringify(object) } });
    await sim.run("10s");
  }
  expect(sim.condition().message).toContain("newer: ConfigMap/motd is already in the Addon older");
  await confirmRest(sim);
});

test("a manager restored to before an upgrade takes no API server back, and drains pools that it never knew", async () => {
  const sim = await running();
  const restoreManager = sim.api.backUp();
  sim.change({ version: "1.34.3", workers: [{ name: "later", replicas: 3 }] });
  await sim.converge();

  sim.stopManager();
  restoreManager();
  sim.api.patch(Providers, { name: "sim" }, { spec: { paused: true } });
  sim.startManager();
  await sim.run("1m");
  sim.api.patch(Providers, { name: "sim" }, { spec: { paused: false } });
  await sim.run("10m");
  expect(sim.condition().message).toContain("cannot downgrade from 1.34.3");
  expect(sim.servers("control-plane").map(({ tags }) => tags.version)).toEqual(["1.34.3", "1.34.3"]);

  sim.change({ version: "1.34.3" });
  await sim.converge();
  expect(stepsFor(sim, "shop-later-1")).toContain("cordon");
});
