// A cluster in a company network. Its worker is the qcow2 image in QEMU, and its other machines are the local cloud's.
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Clusters, clusterId } from "../../src/api/cluster.js";
import { Providers } from "../../src/api/provider.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { cloudFolder } from "../../src/manager/embedded/index.js";
import { localStorage } from "../../src/manager/embedded/storage.js";
import { addressPlan } from "../../src/providers/local/addresses.js";
import { cloudLayout } from "../../src/providers/local/layout.js";
import { initiatorName } from "../../src/providers/storage.js";
import { cloud, eventually, manager, openCluster, useOwnManager } from "../support/e2e.js";
import { volumesIn } from "../support/volumes.js";
import { serveQemuCloud } from "./cloud.js";
import { privateImage, proxyLogin, registryHost, registryLogin, startCompany } from "./company.js";
import { diskGiB } from "./guest.js";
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

const mtu = 1400;
/** The worker's clock starts this far ahead, so only a time server can put it right. */
const clockErrorMs = 3 * 3_600_000;
const machines = {};
let company;
let qemu;
let cluster;

useOwnManager();
beforeAll(async () => {
  const guests = { ...(await prepareGuests()), clockErrorMs };
  const layout = cloudLayout(cloudFolder());
  const port = await cloud.compute.createPort({ name: "company", tags: {}, network: "back" });
  undo.push(() => cloud.compute.deletePort(port.id));
  const plan = addressPlan(Number(port.address.split(".")[1]));
  company = await startCompany(layout, port.address, plan.router);
  undo.push(company.stop);
  qemu = await serveQemuCloud(cloud, layout, guests, (role) => role === "worker");
  undo.push(qemu.close);

  const dockerConfig = JSON.stringify({ auths: { [registryHost]: registryLogin } });
  const site = {
    mtu,
    proxy: { url: company.proxyUrl, secret: await secret("proxy", proxyLogin) },
    trustedCAs: company.authority,
    registrySecret: await secret("registries", { ".dockerconfigjson": dockerConfig }),
    ntpServers: [company.address],
    ssh: { keys: [await keyPair("administrator")], from: [`${plan.host}/32`] },
  };
  await create(Providers, {
    metadata: { name },
    spec: { type: "local", secret: await secret("cloud", qemu.endpoint), site, storage: localStorage },
  });
  await untilReady(Providers, { name });

  const storage = { onDelete: "delete" };
  const ref = { namespace: "default", name };
  await create(Clusters, {
    metadata: ref,
    spec: { version, provider: name, ingress: { replicas: 0 }, healing, storage },
  });
  await untilReady(Clusters, ref);
  cluster = await openCluster(name);
  undo.push(() => cluster.client.close());
  for (const { metadata, spec, status } of await cluster.machines()) {
    machines[spec.role] = { name: metadata.name, address: status.address };
  }
});

afterAll(undoAll);

const sshCommand = (role: string, how = {}) => sshTo(machines[role], how);

function ssh(role: string, argv: string[], { from = [], ...how } = {}) {
  const [program, ...args] = [...from, ...sshCommand(role, how), ...argv];
  return execa(program, args, { stdin: "ignore" });
}

const on = async (role: string, ...argv: string[]) => (await ssh(role, argv)).stdout;
const kubectl = async (...args: string[]) => (await cluster.kubectl(args)).stdout;
const inPod = (role: string, ...argv: string[]) => kubectl("exec", role, "--", "/busybox", ...argv);
const podAddress = (role: string) => kubectl("get", "pod", role, "-o=jsonpath={.status.podIP}");
const fetchFrom = (role: string, host: string) =>
  inPod(role, "timeout", "20", "/busybox", "wget", "-qO-", `http://${host}/hostname`);

describe("the qcow2 image", () => {
  test("joins as a Ready node, with a kernel of its own and cgroup v2", async () => {
    const { status } = JSON.parse(await kubectl("get", "node", machines.worker.name, "-o=json"));
    expect(status.conditions).toContainEqual(expect.objectContaining({ type: "Ready", status: "True" }));
    expect(status.nodeInfo.kernelVersion).toMatch(/deb13.*amd64/);
    expect(await on("worker", "stat", "--file-system", "--format=%T", "/sys/fs/cgroup")).toBe("cgroup2fs");
    expect(await on("worker", "hostname")).toBe(machines.worker.name);
  });

  test("boots from the config drive, with no error, and no failed unit but one made to fail", async () => {
    const result = JSON.parse(await on("worker", "cat", "/run/cloud-init/result.json"));
    expect(result.v1).toMatchObject({ datasource: expect.stringContaining("ConfigDrive"), errors: [] });
    await expect(on("worker", "systemd-run", "--unit=control", "--wait", "false")).rejects.toThrow("exit-code");
    const failed = await on("worker", "systemctl", "--failed", "--no-legend", "--plain");
    await on("worker", "systemctl", "reset-failed", "control");
    expect(failed.split("\n").map((line) => line.split(" ")[0])).toEqual(["control.service"]);
  });

  test("grows its root to the disk", async () => {
    const bytes = Number(await on("worker", "findmnt", "--bytes", "--noheadings", "--output=SIZE", "/"));
    expect(bytes / 2 ** 30).toBeGreaterThan(diskGiB * 0.95);
  });

  test("has no route to a metadata service", async () => {
    expect(await on("worker", "ip", "route", "show", "type", "prohibit")).toContain("169.254.169.254");
  });

  test("takes nothing from the cloud's vendor data, and has no account but the system's", async () => {
    const root = await on("worker", "ls", "/");
    expect(root).toMatch(/^etc$/m);
    expect(root).not.toContain("vendor-was-here");
    const accounts = await on("worker", "cat", "/etc/passwd");
    expect(accounts).toMatch(/^[^:]+:x:0:/m);
    expect(accounts).not.toMatch(/^[^:]+:x:\d{4}:/m);
  });

  test("has an iSCSI initiator, named as the storage expects", async () => {
    const initiator = initiatorName(clusterId(await cluster.get()), machines.worker.name);
    expect(await on("worker", "cat", "/etc/iscsi/initiatorname.iscsi")).toBe(`InitiatorName=${initiator}`);
    await on("worker", "systemctl", "start", "iscsid.service");
    expect(await on("worker", "ls", "/sys/class/iscsi_transport")).toBe("tcp");
  });

  test("sets its clock by the company's time server", async () => {
    expect(await on("worker", "timedatectl", "show-timesync")).toContain(`ServerAddress=${company.address}`);
    const error = async () => Math.abs(Number(await on("worker", "date", "+%s")) * 1000 - Date.now());
    await eventually("its clock to be right", async () => (await error()) < clockErrorMs / 100);
  });
});

describe.each(["etcd", "control-plane", "worker"])("the %s machine", (role) => {
  test("has the site's MTU, and not DHCP's", async () => {
    expect(await on(role, "cat", "/sys/class/net/eth0/mtu")).toBe(String(mtu));
  });

  test("refuses the cloud's key, a password and any other user", async () => {
    const refusal = "Permission denied (publickey)";
    await expect(ssh(role, ["true"], { key: "cloud" })).rejects.toThrow(refusal);
    await expect(ssh(role, ["true"], { options: ["PreferredAuthentications=password"] })).rejects.toThrow(refusal);
    await expect(ssh(role, ["true"], { user: "debian" })).rejects.toThrow(refusal);
  });

  test("cannot be reached from outside the administrators' ranges, even with their key", async () => {
    const attempt = ssh(role, ["true"], { from: company.inside, options: ["ConnectTimeout=5"] });
    await expect(attempt).rejects.toThrow("port 22: Connection refused");
  });

  test("refuses their key from the machine itself, where no security group stands between", async () => {
    const tunnel = sshCommand(role).toSpliced(1, 0, "-W", "127.0.0.1:22");
    const attempt = ssh(role, ["true"], { options: [`ProxyCommand=${tunnel.join(" ")}`] });
    await expect(attempt).rejects.toThrow("Permission denied (publickey)");
    expect(await on(role, "journalctl", "--unit=sshd")).toContain("from 127.0.0.1 not allowed");
  });
});

test("each machine has a host key of its own, and shows it on its console", async () => {
  const fingerprint = async (role) => (await on(role, "ssh-keygen", "-lf", "/etc/ssh/host_key.pub")).split(" ")[1];
  expect(new Set(await Promise.all(Object.keys(machines).map(fingerprint))).size).toBe(3);
  expect(await qemu.guestNamed(machines.worker.name).console()).toContain(await fingerprint("worker"));
});

describe("pods", () => {
  const nodeRoles = ["control-plane", "worker"];

  beforeAll(async () => {
    const pod = (role) => ({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name: role, labels: { role } },
      spec: {
        nodeName: machines[role].name,
        terminationGracePeriodSeconds: 0,
        containers: [{ name: "web", image: privateImage, resources: { limits: { memory: "64Mi" } } }],
      },
    });
    const spec = { selector: { role: "control-plane" }, ports: [{ port: 80 }] };
    await cluster.apply(...nodeRoles.map(pod), { apiVersion: "v1", kind: "Service", metadata: { name: "web" }, spec });
    await kubectl("wait", "pods", "--all", "--for=condition=Ready", "--timeout=10m");
  });

  test("come through the proxy, from a registry with a private authority and a password", async () => {
    const log = await company.logOf("proxy");
    for (const role of nodeRoles) expect(log).toContain(machines[role].address);
    expect(new Set(log.match(/(?<=Request .*: )\w+ \S+/g))).toEqual(new Set([`CONNECT ${registryHost}`]));
    expect(await company.logOf("pull")).toMatch(/manifests\/1 HTTP.* 401 .*authorized request/s);
  });

  test("are not told of the proxy", async () => {
    expect(await on("worker", "cat", "/etc/sendan/proxy.env")).toMatch(/proxy/i);
    const environment = await inPod("worker", "env");
    expect(environment).toContain("KUBERNETES_SERVICE_HOST=");
    expect(environment).not.toMatch(/proxy/i);
  });

  test("reach each other by a Service's name, and in full packets that fit the MTU", async () => {
    await eventually(
      "the Service",
      async () => (await fetchFrom("worker", "web.default.svc.cluster.local")) === "control-plane",
    );
    expect(await inPod("worker", "cat", "/sys/class/net/eth0/mtu")).toBe(String(mtu - 50));
    const ping = ["ping", "-c", "1", "-W", "30", "-s", String(mtu - 50 - 28), await podAddress("control-plane")];
    expect(await inPod("worker", ...ping)).toContain("1 packets received");
  });

  test("are held to their limits, and by AppArmor", async () => {
    expect(await inPod("worker", "cat", "/sys/fs/cgroup/memory.max")).toBe(String(64 * 2 ** 20));
    expect(await inPod("worker", "cat", "/proc/self/attr/current")).toContain("(enforce)");
  });

  test("obey a NetworkPolicy", async () => {
    const address = await podAddress("worker");
    expect(await fetchFrom("control-plane", address)).toBe("worker");
    const spec = { podSelector: { matchLabels: { role: "worker" } }, policyTypes: ["Ingress"] };
    await cluster.apply({
      apiVersion: "networking.k8s.io/v1",
      kind: "NetworkPolicy",
      metadata: { name: "closed" },
      spec,
    });
    // The pod's own shell gives the answer, so that a failure of kubectl does not pass for a closed pod.
    const attempt = `/busybox timeout 20 /busybox wget -qO- http://${address}/hostname || echo closed`;
    await eventually(
      "the pod to be closed",
      async () => (await inPod("control-plane", "sh", "-c", attempt)) === "closed",
    );
    expect(await fetchFrom("worker", await podAddress("control-plane"))).toBe("control-plane");
  });
});

describe("a volume", () => {
  const note = "written through the kernel's initiator";
  const sessions = () => on("worker", "ls", "/sys/class/iscsi_session");
  const records = () => on("worker", "ls", "/var/lib/iscsi/nodes");
  const sizeIn = async (pod: string) => Number(/ (\d+) /.exec(await inPod(pod, "df", "-Pm", "/data"))[1]);
  let volumes;

  async function start(pod: string) {
    const spec = {
      terminationGracePeriodSeconds: 1,
      containers: [{ name: "web", image: privateImage, volumeMounts: [{ name: "data", mountPath: "/data" }] }],
      volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }],
    };
    await cluster.apply({ apiVersion: "v1", kind: "Pod", metadata: { name: pod }, spec });
    await kubectl("wait", "pod", pod, "--for=condition=Ready", "--timeout=10m");
  }

  test("is attached by open-iscsi, as a disk of the kernel's", async () => {
    volumes = volumesIn(cluster, "default");
    await volumes.claim("data", "64Mi");
    await start("writer");
    await cluster.kubectl(["exec", "-i", "writer", "--", "/busybox", "dd", "of=/data/note"], { input: note });
    expect(await inPod("writer", "df", "/data")).toMatch(/^\/dev\/sd[a-z] /m);
    expect(await sessions()).toMatch(/^session\d+$/);
    expect(await records()).toContain("iqn.");
  });

  test("grows while it is mounted", async () => {
    expect(await sizeIn("writer")).toBeLessThan(64);
    await kubectl(
      "patch",
      "pvc",
      "data",
      "-p",
      JSON.stringify({ spec: { resources: { requests: { storage: "256Mi" } } } }),
    );
    await eventually("the file system to grow", async () => (await sizeIn("writer")) > 200);
  });

  test("leaves no session and no secret on the node when its pod has gone", async () => {
    await volumes.stop("writer");
    await eventually("it to be detached", async () => !(await volumes.attachmentOf("data")));
    expect(await sessions()).toBe("");
    expect(await records()).toBe("");
  });

  // It stays mounted, so the shutdown below has a volume to let go of.
  test("gives the next pod what was written", async () => {
    await start("reader");
    expect(await inPod("reader", "cat", "/data/note")).toBe(note);
  });
});

test("a change of the site replaces no machine, and a broken one is named in the Provider's status", async () => {
  const before = await cluster.names();
  const change = (site) => manager.patch(Providers, { name }, { spec: { site } });
  const condition = async () => currentCondition(await manager.get(Providers, { name }));
  await change({ registrySecret: "missing" });
  await eventually("the Provider to stall", async () => (await condition()).state === "stalled");
  expect((await condition()).message).toContain("there is no Secret sendan-system/missing");
  await change({ registrySecret: null, mtu: 1300 });
  await untilReady(Providers, { name });
  await cluster.settled();
  expect(await cluster.names()).toEqual(before);
});

test("the virtual machine shuts down when its power button is pressed", async () => {
  await cluster.change({ paused: true });
  const guest = qemu.guestNamed(machines.worker.name);
  guest.pressPowerButton();
  await eventually("it to power off", () => guest.ended.aborted, 10 * minutes);
  expect(await guest.console()).toContain("Power down");
});
