// A manager whose disk fills, whose files are cut short, or whose services hang. Its home is a small tmpfs.
import { copyFileSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, truncateSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { systemNamespace } from "../../src/api/names.js";
import { keysRef } from "../../src/domain/keys.js";
import { Client } from "../../src/kube/client/client.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { clusterWide, Namespaces, Secrets } from "../../src/kube/objects/kinds.js";
import { homeAt } from "../../src/manager/embedded/home.js";
import { managerConnection, servicePid } from "../../src/manager/embedded/index.js";
import { consoleCommand } from "../../src/providers/local/index.js";
import { cloudLayout } from "../../src/providers/local/layout.js";
import { connectCloud } from "../../src/providers/remote/client.js";
import { readEndpoint } from "../../src/providers/remote/endpoint.js";
import { manifestOf, outputOf, sendan } from "../support/cli.js";
import { eventually, run } from "../support/e2e.js";
import { logsIn, onFailurePrint } from "../support/failures.js";
import { prepareHost, tracesOf } from "../support/local-cloud.js";
import { holderOf } from "../support/tenants.js";

const [disk, safe] = ["disk", "safe"].map((name) => mkdtempSync(join(tmpdir(), `sendan-${name}-`)));
const home = homeAt(join(disk, "home"));
vi.stubEnv("SENDAN_HOME", home.root).stubEnv("SENDAN_PASSPHRASE", "correct horse");
const [shop, backup] = [{ namespace: "default", name: "shop" }, join(safe, "manager.backup")];
const compute = (folder = home.cloud) => connectCloud(readEndpoint(folder)).compute;
const simServers = async () => (await compute(home.sim).listServers({})).map(({ id }) => id).sort();
const scaleTo = (replicas) => ["scale", "shop", "--pool", "main", "--replicas", String(replicas), "--wait"];
const cutShort = (file) => truncateSync(file, Math.min(5000, Math.floor(statSync(file).size / 2)));
let client: Client;

/** It names the cause, and shows no stack trace of Node.js or Go. */
async function expectToSay(args, exitCode, message) {
  const outcome = await sendan(args, { all: true });
  expect(outcome).toMatchObject({ exitCode, all: expect.stringMatching(message) });
  expect(outcome.all).not.toMatch(/^\s+at |goroutine|Start it with/m);
}

beforeAll(async () => {
  await execa("mount", ["--types=tmpfs", "--options=size=2g", "tmpfs", disk]);
  await run("up");
  client = new Client(managerConnection());
  const provider = "{apiVersion: sendan.dev/v1, kind: Provider, metadata: {name: sim}, spec: {type: sim}}";
  const input = `${provider}\n---\n${manifestOf("shop", { provider: "sim" })}`;
  await outputOf(sendan(["apply", "-f", "-", "--wait"], { input }));
});
afterAll(async () => {
  await client?.close();
  await run("down", "--purge");
  await execa("umount", [disk]);
  for (const folder of [disk, safe]) rmSync(folder, { recursive: true });
});
onFailurePrint(() => logsIn(home.logs));

test("a machine whose pod writes without end is failed, and the room comes back", async () => {
  const { id: portId } = await compute().createPort({ name: "writer", tags: {}, network: "back" });
  const request = { name: "writer", tags: {}, portId, flavor: "large", image: await prepareHost(), userData: "" };
  const { id } = await compute().createServer(request);
  const server = async () => (await compute().listServers({})).find((one) => one.id === id);
  await eventually("the machine", async () => (await server()).state === "running");
  const inside = (...argv) => {
    const [program, ...args] = consoleCommand(home.cloud, id, argv);
    return execa(program, args, { reject: false, stdin: "ignore" });
  };
  await inside("mkdir", "--parents", "/var/lib/kubelet/pods");
  const etcd = servicePid("etcd");
  await inside("dd", "if=/dev/zero", "of=/var/lib/kubelet/pods/endless", "bs=4k", "count=600000");
  await eventually("its failure", async () => (await server()).state === "failed", 60_000);
  expect((await server()).fault).toContain("would have filled the host's disk");
  await run(...scaleTo(2));
  expect(servicePid("etcd")).toBe(etcd);
  await compute().deleteServer(id);
});

test("on a full disk the commands say so, and all carries on by itself once there is room", async () => {
  const filler = join(disk, "filler");
  // Each log's last block has room for some lines.
  for (const log of readdirSync(home.logs)) truncateSync(join(home.logs, log), 0);
  await execa("dd", ["if=/dev/zero", `of=${filler}`, "bs=1M", "count=2048"], { reject: false });
  for (const name of ["etcd", "kube-apiserver", "controllers"]) process.kill(servicePid(name), "SIGKILL");
  // Whether etcd can start again depends on what it has allocated already.
  expect((await sendan(scaleTo(3).slice(0, -1))).stderr).toMatch(/^Follow it|is full/);
  for (const command of ["up", "doctor"]) await expectToSay([command], 1, /the disk that holds \S+ is full/);
  rmSync(filler);
  await eventually("a change to be taken", () => run(...scaleTo(4)));
  expect(readFileSync(join(home.logs, "controllers.log"), "utf8")).toContain("create-machine");
});

test("controllers that hang are started again", async () => {
  const hung = servicePid("controllers");
  process.kill(hung, "SIGSTOP");
  await expectToSay(["doctor"], 1, /controllers +not ready/);
  await eventually("new controllers", () => servicePid("controllers") && servicePid("controllers") !== hung);
  await eventually("a change to be taken", () => run(...scaleTo(1)));
});

test("without its namespace, the manager says that the keys are lost and replaces nothing, until it is restored", async () => {
  const [leaver, stayer] = [
    await holderOf(await run("person", "kubeconfig", "leaver")),
    await holderOf(await run("person", "kubeconfig", "stayer")),
  ];
  const isKnown = ({ client }) => client.text({ path: "/api" }).then(Boolean, () => false);
  await run("manager", "backup", backup);
  expect(await isKnown(leaver)).toBe(true);
  await run("person", "revoke", "leaver");
  await run("manager", "restore", backup, "--force");
  expect([await isKnown(leaver), await isKnown(stayer)]).toEqual([false, true]);
  await run("resume", "--all", "--wait");

  const [before, keys] = [await simServers(), keysRef(await client.get(Clusters, shop))];
  const removal = () => client.delete(Namespaces, { name: systemNamespace });
  await expect(removal()).rejects.toThrow("the manager would lose 1 cluster");
  await client.delete(clusterWide("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"), {
    name: "sendan",
  });
  await eventually("the guard to go", removal);
  await eventually("the namespace to go", async () => !(await client.get(Namespaces, { name: systemNamespace })));
  await expectToSay(["doctor"], 1, /the keys of default\/shop are gone|controllers +not running/);
  await expectToSay(["up"], 1, /the keys of default\/shop are gone.*sendan manager restore/);
  await expectToSay(["doctor"], 1, /the keys of default\/shop are gone/);
  await run("resume", "--all");
  await eventually(
    "shop to say so",
    async () => currentCondition(await client.get(Clusters, shop)).reason === "KeysLost",
  );
  expect(await client.get(Secrets, keys)).toBeUndefined();

  await run("manager", "restore", backup, "--force");
  await run("resume", "--all", "--wait");
  expect(await simServers()).toEqual(before);
});

test("cut pid files and a cut cloud state hold up neither down nor the rest of up, and the spare brings it back", async () => {
  const state = join(home.cloud, "state.json");
  const ports = await compute().listPorts({});
  for (const file of [
    state,
    ...readdirSync(home.run)
      .filter((name) => name.endsWith(".pid"))
      .map((name) => join(home.run, name)),
  ])
    cutShort(file);
  const advice = /state.json is damaged.*Copy \S+state.json.spare over it/s;
  await expectToSay(["down"], 0, advice);
  expect([servicePid("etcd"), await tracesOf(cloudLayout(home.cloud))]).toEqual([undefined, []]);
  await expectToSay(["up"], 1, advice);
  await run(...scaleTo(2));

  copyFileSync(`${state}.spare`, state);
  await run("up");
  expect([ports.length, await compute().listPorts({})]).toEqual([1, ports]);
});

test("a cut etcd file is named, and a restore then lets nobody in by an earlier token", async () => {
  const person = await holderOf(await run("person", "kubeconfig", "newcomer"));
  await run("manager", "backup", backup, "--force");
  await run("down");
  cutShort(join(home.manager, "etcd/member/snap/db"));
  const advice = /etcd\/member\/snap\/db.*sendan manager restore/s;
  for (const args of [["up"], ["get", "clusters"], ["doctor"]]) await expectToSay(args, 1, advice);
  await expectToSay(["manager", "restore", backup, "--force"], 0, /every Tenant is paused/);
  await run("resume", "--all", "--wait");
  await expect(person.client.text({ path: "/api" })).rejects.toThrow("Unauthorized");
  await run("doctor");
});
