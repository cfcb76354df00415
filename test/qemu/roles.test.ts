// A cluster of local machines, in which the qcow2 image takes the place of one machine at a time.
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { Providers } from "../../src/api/provider.js";
import { ConfigMaps, Pods } from "../../src/kube/objects/kinds.js";
import { cloudFolder } from "../../src/manager/embedded/index.js";
import { localStorage } from "../../src/manager/embedded/storage.js";
import { addressPlan } from "../../src/providers/local/addresses.js";
import { cloudLayout } from "../../src/providers/local/layout.js";
import { type Application, deployApplication, visit } from "../support/application.js";
import { cloud, eventually, openCluster, run, type TestCluster, useOwnManager, withTestImage } from "../support/e2e.js";
import { serveQemuCloud } from "./cloud.js";
import {
  create,
  healing,
  keyPair,
  minutes,
  name,
  prepareGuests,
  secret,
  sshTo,
  undo,
  undoAll,
  untilReady,
  version,
} from "./installation.js";

const patienceMs = 30 * minutes;
const slowly = { timeout: patienceMs + 10 * minutes };

/** New machines of this role are virtual. */
let virtualRole: string | undefined;
let qemu: Awaited<ReturnType<typeof serveQemuCloud>>;
let cluster: TestCluster;
let application: Application;
const notes: string[] = [];

useOwnManager();
beforeAll(async () => {
  // An API server and its controllers miss their leases on one emulated core.
  const guests = { ...(await prepareGuests()), cores: 2 };
  qemu = await serveQemuCloud(cloud, cloudLayout(cloudFolder()), guests, (role) => role === virtualRole);
  undo.push(qemu.close);

  const [range] = (await cloud.describe()).ranges;
  const { host } = addressPlan(Number(range.split(".")[1]));
  const site = { ssh: { keys: [await keyPair("administrator")], from: [`${host}/32`] } };
  await create(Providers, {
    metadata: { name },
    spec: { type: "local", secret: await secret("cloud", qemu.endpoint), site, storage: localStorage },
  });
  await untilReady(Providers, { name });

  const ref = { namespace: "default", name };
  await create(Clusters, {
    metadata: ref,
    spec: { version, provider: name, healing, storage: { onDelete: "delete" } },
  });
  await untilReady(Clusters, ref);
  cluster = await withTestImage(await openCluster(name));
  undo.push(() => cluster.client.close());
  application = await deployApplication(cluster, 1);
});

afterAll(undoAll);

/** The cluster has one machine of each role, so whatever that role does is done by this machine. */
async function onlyMachine(role: string) {
  const machines = await cluster.machines(role);
  expect(machines).toHaveLength(1);
  return { name: machines[0].metadata.name, address: machines[0].status.address };
}

async function on(role: string, ...argv: string[]) {
  const options = ["ConnectTimeout=60", "ServerAliveInterval=20"];
  const [program, ...args] = [...sshTo(await onlyMachine(role), { options }), ...argv];
  return (await execa(program, args, { stdin: "ignore" })).stdout;
}

const patiently = (what: string, probe) => eventually(what, probe, patienceMs);

async function replace(role: string, { virtual }: { virtual: boolean }) {
  virtualRole = virtual ? role : undefined;
  const old = await onlyMachine(role);
  await run("machine", "replace", old.name);
  await cluster.settled([old.name], patienceMs);
}

/** etcd has all that was written before, and takes a write. */
async function expectToKeepData() {
  const labels = { kept: "yes" };
  const metadata = { namespace: "default", name: `note-${notes.length}`, labels };
  await patiently("a write", () => cluster.client.apply(ConfigMaps, { metadata }));
  notes.push(metadata.name);
  const stored = await patiently("a read", () => cluster.client.list(ConfigMaps, { labels }));
  expect(stored.map((note) => note.metadata.name).sort()).toEqual(notes.toSorted());
}

/** A deleted pod comes back only if the API server, the controller manager and the scheduler all work. */
async function expectToRunPods() {
  const pods = () => cluster.client.list(Pods, { namespace: "default", labels: { app: "web" } });
  const [old] = await patiently("the pods", pods);
  await patiently("the pod to go", () => cluster.kubectl(["delete", "pod", old.metadata.name, "--ignore-not-found"]));
  const next = await patiently("another pod", async () =>
    (await pods()).find(({ status }) => status.phase === "Running"),
  );
  expect(next.metadata.name).not.toBe(old.metadata.name);
  const { stdout } = await patiently("a command in it", () =>
    cluster.kubectl(["exec", next.metadata.name, "--", "node", "-p", "6*7"]),
  );
  expect(stdout).toBe("42");
}

async function expectToServe() {
  const worker = await onlyMachine("worker");
  for (const tls of [false, true]) {
    expect(await patiently("an answer", () => visit(application, { tls }))).toMatchObject({ node: worker.name });
  }
}

describe.each([
  ["etcd", "keeps the cluster's data", expectToKeepData],
  ["control-plane", "runs pods", expectToRunPods],
  ["ingress", "serves a request", expectToServe],
])("the qcow2 image as the %s machine", (role, work, expectToWork) => {
  async function expectToSurvive(restart: () => unknown) {
    const bootId = () => on(role, "cat", "/proc/sys/kernel/random/boot_id");
    const [names, lastBoot] = [await cluster.names(), await bootId()];
    await restart();
    await patiently("it to boot again", async () => (await bootId()) !== lastBoot);
    await expectToWork();
    await cluster.settled([], patienceMs);
    expect(await cluster.names()).toEqual(names);
  }

  test(`takes over from a local one, and ${work}`, slowly, async () => {
    await expectToWork();
    await replace(role, { virtual: true });
    expect(await on(role, "uname", "--kernel-release")).toMatch(/deb13.*cloud-amd64/);
    await expectToWork();
  });

  test(`${work} after a reboot, with no machine replaced and no failed unit`, slowly, async () => {
    // The timer lets SSH answer before the machine goes down.
    await expectToSurvive(() => on(role, "systemd-run", "--on-active=2", "systemctl", "reboot"));
    expect(await on(role, "systemctl", "--failed", "--no-legend", "--plain")).toBe("");
  });

  if (role === "etcd") {
    test(`${work} after a reset, which lets it write nothing more`, slowly, async () => {
      await expectToWork();
      await expectToSurvive(qemu.guestNamed((await onlyMachine(role)).name).pressReset);
    });
  }

  test("hands over to a local one, and is powered off", slowly, async () => {
    const guest = qemu.guestNamed((await onlyMachine(role)).name);
    expect(guest.ended.aborted).toBe(false);
    await replace(role, { virtual: false });
    expect(guest.ended.aborted).toBe(true);
    await expectToWork();
  });
});
