// A real manager, whose clusters are simulated: what the released commit stored, the checks, and the manager's recovery.
// Each test begins where the one before it ended.
import { cp, mkdtemp, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { Backups } from "../../src/api/backup.js";
import { Clusters } from "../../src/api/cluster.js";
import { Machines } from "../../src/api/machine.js";
import { Tenants } from "../../src/api/tenant.js";
import { keysRef } from "../../src/domain/keys.js";
import { signalProcess } from "../../src/host/processes.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { Secrets } from "../../src/kube/objects/kinds.js";
import { homeAt, requireInstallation } from "../../src/manager/embedded/home.js";
import { findService } from "../../src/manager/embedded/services.js";
import { readInstallation } from "../../src/manager/runtime/installation.js";
import { connectCloud } from "../../src/providers/remote/client.js";
import { readEndpoint } from "../../src/providers/remote/endpoint.js";
import { fixture } from "../released/write-fixture.js";
import { manifestOf, outputOf, sendan } from "../support/cli.js";
import { eventually, manager, run, useOwnManager } from "../support/e2e.js";
import { loseManagerState } from "../support/manager-state.js";
import { oneOfEach } from "../support/sizes.js";
import { makeTenant } from "../support/tenants.js";

const safe = await mkdtemp(join(tmpdir(), "sendan-safe-"));
const [keyFile, earlyBackup] = [join(safe, "key.txt"), join(safe, "manager.backup")];
const env = { SENDAN_PASSPHRASE: fixture.passphrase };
const released = { namespace: "default", name: "released" };
const newer = { namespace: "sales", name: "newer" };

const recover = (...args: string[]) =>
  sendan(["manager", "recover", fixture.store, "--recovery-key", keyFile, ...args]);
const listed = async () => JSON.parse(await run("store", "list", fixture.store, "-o", "json")).items;
const servers = async () =>
  (await connectCloud(readEndpoint(homeAt().sim)).compute.listServers({}))
    .map(({ id, name }) => `${name} ${id}`)
    .sort();
const machines = async () =>
  (await manager.list(Machines)).map(({ metadata, status }) => `${metadata.name} ${status.serverId}`).sort();

function untilReady(ref) {
  return eventually(`${ref.name} to be Ready`, async () => {
    const { state, message } = currentCondition(await manager.get(Clusters, ref));
    if (state !== "ready") throw new Error(message);
    return true;
  });
}

/** Kills a recovery once it has begun. Controllers that are frozen keep their Lease, so it cannot end before that. */
async function cutRecoveryShort() {
  const controllers = findService(requireInstallation(), "controllers");
  signalProcess(controllers, "SIGSTOP");
  const command = recover();
  await eventually("the recovery to begin", async () => (await readInstallation(manager)).recovering).finally(() => {
    command.kill("SIGKILL");
    signalProcess(controllers, "SIGCONT");
  });
  await command;
}

useOwnManager(async () => {
  await run("up");
  await run("down");
  await cp(join(fixture.folder, "world.json"), join(homeAt().sim, "world.json"));
  await cp(join(fixture.folder, "store"), fixture.store, { recursive: true, errorOnExist: true, force: false });
  await outputOf(sendan(["manager", "restore", join(fixture.folder, "manager.backup")], { env }));
  await rename(homeAt().recoveryKey, keyFile);
});
afterAll(() => Promise.all([safe, fixture.store].map((path) => rm(path, { recursive: true, force: true }))));

test("the released commit's manager comes back with its machines, and its backup is described and checked", async () => {
  const before = await servers();
  await run("resume", "--all");
  await untilReady(released);
  expect([await servers(), await machines(), before.length]).toEqual([before, before, 4]);
  await eventually("the check", async () => /monday .* checked \w+ ago/.test(await run("describe", "released")));
  const described = { kind: "snapshot", cluster: "default/released", backup: "monday", version: "1.33.4" };
  expect(await listed()).toContainEqual(expect.objectContaining(described));
});

test("a backup that is damaged in the store is found, reported and passed over", async () => {
  await manager.patch(Clusters, released, { spec: { backup: { checkEvery: "5s" } } });
  const name = /backup\/(\S+)/.exec(await run("backup", "released", "--wait"))[1];
  const file = join(fixture.store, (await manager.get(Backups, { ...released, name })).status.key);
  const whole = await readFile(file);
  await writeFile(file, Buffer.concat([whole.subarray(0, -1), Buffer.of(whole.at(-1) ^ 1)]));
  await eventually("the warning", async () => (await run("describe", "released")).includes(`passed over: ${name}`));
  expect(JSON.parse(await run("fleet", "report", "-o", "json")).total.damagedBackups).toBe(1);
  const refused = await sendan(["restore", "released", "--backup", name, "--yes"]);
  expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining("monday")]);

  await writeFile(file, whole);
  await eventually("it to count again", async () => !(await manager.get(Clusters, released)).status.damagedBackups);
  await manager.patch(Clusters, released, { spec: { backup: { checkEvery: null } } });
});

test("the released commit's backup restores", async () => {
  await run("restore", "released", "--backup", "monday", "--yes", "--wait");
  expect((await manager.get(Clusters, released)).status.restore.backup).toBe("monday");
  await outputOf(sendan(["manager", "backup", earlyBackup], { env }));
});

test("with the store and the key, a new manager takes every cluster over and replaces no machine", async () => {
  await makeTenant(manager, "sales", { providers: ["sim"], members: [{ name: "alice", role: "owner" }] });
  const input = manifestOf("newer", { provider: "sim", ...oneOfEach });
  await outputOf(sendan(["apply", "-n", "sales", "-f", "-", "--wait"], { input }));
  await run("scale", "released", "--pool", "main", "--replicas", "3", "--wait");
  await run("backup", "newer", "-n", "sales", "--wait");
  await eventually("the records", async () =>
    /released +sim +6 .*\n.*newer +sim +4 +2/.test(await outputOf(recover("--dry-run"))),
  );
  const [before, { id }] = [await servers(), await readInstallation(manager)];
  expect((await recover()).stderr).toContain("has clusters");

  await loseManagerState();
  await run("up");
  await cutRecoveryShort();
  await eventually("it to ask for the rest", async () =>
    (await sendan(["apply", "--dry-run", "-f", "-"], { input })).stderr.includes(
      "run the same sendan manager recover again",
    ),
  );
  await outputOf(recover());
  expect([(await readInstallation(manager)).id, await machines()]).toEqual([id, before]);
  expect((await manager.get(Tenants, { name: "sales" })).spec).toMatchObject({ members: [{ name: "alice" }] });
  await run("resume", "--all");
  for (const ref of [released, newer]) await untilReady(ref);
  await run("scale", "newer", "-n", "sales", "--pool", "main", "--replicas", "2", "--wait");
  const after = await servers();
  expect([after.filter((one) => before.includes(one)), after.length]).toEqual([before, before.length + 1]);
  await run("restore", "newer", "-n", "sales", "--yes", "--wait");

  // The key that the new manager was given works beside the old one.
  for (const file of [keyFile, homeAt().recoveryKey]) await run("manager", "recovery-key", file);
  const files = await readdir(fixture.store, { recursive: true, withFileTypes: true });
  for (const file of files.filter((one) => one.isFile()))
    expect(await readFile(join(file.parentPath, file.name), "latin1")).not.toMatch(/PRIVATE KEY|age1\w{50}/);
});

test("a cluster that was deleted just before the manager was lost is undeleted by the next", async () => {
  const { id } = (await manager.get(Clusters, released)).status;
  await run("delete", "released", "--yes", "--wait");
  await eventually("the backup", async () => {
    const table = await outputOf(recover("--dry-run"));
    return table.includes("deleted, and kept") && !table.includes("deleting");
  });
  await loseManagerState();
  await run("up");
  await outputOf(recover());
  await run("resume", "--all");
  await run("undelete", "released", "--wait");
  expect((await manager.get(Clusters, released)).status.id).toBe(id);
});

test("a cluster's lost keys are put back from its record", async () => {
  const ref = keysRef(await manager.get(Clusters, newer));
  await manager.patch(Secrets, ref, { data: { "keys.json": btoa("damaged") } });
  await eventually("the loss", async () => currentCondition(await manager.get(Clusters, newer)).reason === "KeysLost");
  await outputOf(recover("--cluster", "newer", "-n", "sales"));
  await untilReady(newer);
});

test("a manager that was restored from an older file is given the cluster that it does not know", async () => {
  const before = (await servers()).filter((one) => one.startsWith("newer"));
  await outputOf(sendan(["manager", "restore", earlyBackup, "--force"], { env }));
  expect(await manager.get(Clusters, newer)).toBeUndefined();
  await outputOf(recover("--cluster", "newer", "-n", "sales"));
  await run("resume", "--all");
  await run("resume", "newer", "-n", "sales");
  await untilReady(newer);
  expect((await servers()).filter((one) => one.startsWith("newer"))).toEqual(before);
});

test("a manager that was taken for lost stands down once another has recovered its fleet", async () => {
  const elsewhere = { env: { SENDAN_HOME: join(safe, "home") } };
  try {
    await outputOf(sendan(["up"], elsewhere));
    await outputOf(sendan(["manager", "recover", fixture.store, "--recovery-key", keyFile], elsewhere));
    await eventually("the old manager to stand down", async () => (await readInstallation(manager)).movedTo);
    await eventually("it to refuse changes", async () => {
      const { stderr } = await sendan(["scale", "released", "--pool", "main", "--replicas", "4"]);
      return stderr.includes("has handed its clusters");
    });
  } finally {
    await outputOf(sendan(["down", "--purge"], elsewhere));
  }
});
