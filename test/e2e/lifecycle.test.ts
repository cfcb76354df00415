// One highly available cluster, from its creation through an upgrade and faults to its deletion. Each test builds on the last.
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { systemNamespace } from "../../src/api/names.js";
import { Client } from "../../src/kube/client.js";
import { verdictOf } from "../../src/kube/conditions.js";
import { DaemonSets, DisruptionBudgets, Nodes, Pods, Secrets } from "../../src/kube/kinds.js";
import { pidOf } from "../../src/manager/embedded/index.js";
import { deployApplication, visit } from "../support/application.js";
import {
  cloud,
  createCluster,
  etcdctl,
  eventually,
  expectInOrder,
  manager,
  onMachine,
  openCluster,
  run,
} from "../support/e2e.js";
import { steadyRequests, steadyWrites } from "../support/traffic.js";

let bank;
let application;

beforeAll(async () => {
  bank = await createCluster("bank", {
    etcd: { replicas: 3 },
    controlPlane: { replicas: 2 },
    ingress: { replicas: 2 },
    workers: [{ name: "main", replicas: 2, zones: ["a", "b"], labels: { team: "bank" } }],
    network: { pods: "10.200.0.0/16", services: "10.100.0.0/20" },
  });
  application = await deployApplication(bank, 2);
});
afterAll(() => bank?.remove());

async function expectEtcdMembers(count: number) {
  const machines = await bank.machines("etcd");
  const { members } = JSON.parse(await etcdctl(machines[0].metadata.name, "member", "list", "--write-out=json"));
  expect(members.map(({ name }) => name).sort()).toEqual(machines.map(({ metadata }) => metadata.name).sort());
  expect(members.filter(({ isLearner }) => !isLearner)).toHaveLength(count);
}

describe("a cluster of 3 etcd, 2 control-plane, 2 ingress and 2 worker machines", () => {
  it("is Ready, with its workers labelled and spread over their zones", async () => {
    expect((await bank.get()).status.machines).toBe("9/9");
    await expectEtcdMembers(3);
    const workers = await bank.client.list(Nodes, { labels: { team: "bank" } });
    expect(workers.map(({ metadata }) => metadata.labels["topology.kubernetes.io/zone"]).sort()).toEqual(["a", "b"]);
  });

  it("lets pods on different nodes reach each other by Service name, in its own ranges", async () => {
    await eventually("a request that crosses nodes", async () => {
      const { node, relayed } = await visit(application, { path: "/?relay=http://web.default.svc.cluster.local/" });
      return relayed.node && relayed.node !== node;
    });
    const pods = await bank.client.list(Pods, { labels: { app: "web" } });
    expect(pods.map(({ status }) => status.podIP)).toEqual([
      expect.stringMatching(/^10\.200\./),
      expect.stringMatching(/^10\.200\./),
    ]);
    expect((await bank.kubectl(["get", "service", "kubernetes"])).stdout).toContain("10.100.0.1");
  });

  it("ends TLS at the ingress", async () => {
    const { headers } = await eventually("the certificate to be served", () => visit(application, { tls: true }));
    expect(headers["x-forwarded-proto"]).toBe("https");
  });

  it("refuses another cluster's credentials, and is not trusted by its authority", async () => {
    const shop = await openCluster("shop");
    const [ours, theirs] = [await bank.client.connection.credentials(), await shop.client.connection.credentials()];
    const listWith = (credentials) =>
      new Client({ server: bank.client.connection.server, credentials: () => credentials }).list(Nodes);
    await expect(listWith({ ca: ours.ca, token: theirs.token })).rejects.toMatchObject({ code: 401 });
    await expect(listWith({ ca: theirs.ca, token: ours.token })).rejects.toThrow(/certificate/);

    const [controlPlane] = await shop.names("control-plane");
    const asApiServer = ["--cert", "/etc/kubernetes/to-etcd.crt", "--key", "/etc/kubernetes/to-etcd.key"];
    const askEtcd = ({ endpoints }) =>
      onMachine(controlPlane, "curl", "-sSk", ...asApiServer, `https://${endpoints.etcd.address}:2379/version`);
    expect(await askEtcd(shop)).toContain("etcdserver");
    await expect(askEtcd(bank)).rejects.toThrow(/Failed to connect/);
  });
});

describe("an upgrade from 1.33 to 1.34", () => {
  it("replaces every machine under load, through a kill -9 of the controllers, and fails no request", {
    timeout: 15 * 60_000,
  }, async () => {
    const before = await bank.names();
    const proxyImage = async () =>
      (await bank.client.get(DaemonSets, { namespace: "kube-system", name: "kube-proxy" })).spec.template.spec
        .containers[0].image;
    const oldProxy = await proxyImage();
    const [requests, writes] = [steadyRequests(application), steadyWrites(bank)];
    const killControllersWhen = async (role: string) => {
      await eventually(
        `a ${role} machine to retire`,
        async () => (await bank.machines(role)).some(({ spec }) => spec.retire),
        8 * 60_000,
      );
      process.kill(pidOf("controllers"), "SIGKILL");
    };

    let outcome;
    try {
      await run("upgrade", "bank", "--to", "1.34.3");
      await killControllersWhen("control-plane");
      await killControllersWhen("etcd");

      // With the supervisor gone too, nothing restarts the manager.
      for (const name of ["supervisor", "controllers", "kube-apiserver", "etcd"])
        if (pidOf(name)) process.kill(pidOf(name), "SIGKILL");
      const [answered, written] = [requests.answered(), writes.acknowledged()];
      await eventually(
        "service without a manager",
        () => requests.answered() > answered + 500 && writes.acknowledged() > written + 10,
      );
      await run("up");
      await bank.settled(before, 12 * 60_000);
    } finally {
      outcome = { requests: await requests.stop(), writes: await writes.stop() };
      console.info(JSON.stringify(outcome, undefined, 2).slice(0, 5000));
    }

    expect(outcome.requests.failures).toEqual([]);
    expect(requests.answered()).toBe(outcome.requests.sent);
    expect(outcome.writes).toMatchObject({ lost: [], failures: [] });
    const versions = (await bank.client.list(Nodes)).map(({ status }) => status.nodeInfo.kubeletVersion);
    expect(versions).toEqual(Array(6).fill("v1.34.3"));
    expect(await proxyImage()).not.toBe(oldProxy);
    await expectEtcdMembers(3);
  });

  it("C13: backed up first, then replaced the whole control plane before any other machine", async () => {
    const events = await bank.events();
    expectInOrder(events, [
      "bank BackUp",
      "bank BeginUpgrade",
      "bank-control-plane-2 PowerOff",
      "bank-main-3 CreateServer",
    ]);
    expect(await run("get", "backups")).toMatch(/bank-upgrade-\d+ +bank +upgrade +1\.33\.4/);
  });

  it("C2: stopped each ingress machine's connections, then its nghttpx, and only then the machine", async () => {
    const steps = [
      "DrainLoadBalancer",
      "Cordon",
      "StopDaemons",
      "PowerOff",
      "LeaveLoadBalancer",
      "RemoveNode",
      "DeleteServer",
    ];
    // The controllers were killed meanwhile, which may have cost one of the two an Event.
    const events = await bank.events();
    const stepsOf = (name: string) => steps.map((step) => `${name} ${step}`);
    const [first, second] = ["bank-ingress-1", "bank-ingress-2"].map(stepsOf);
    expectInOrder(events, first.every((step) => events.includes(step)) ? first : second);
  });
});

describe("healing", () => {
  const joins = ["CreateServer", "RevokeJoin", "AdmitNode"];
  const leaves = ["LeaveLoadBalancer", "RemoveNode", "DeleteServer"];
  it.each([
    ["worker", ["RemoveNode", "DeleteServer"], joins],
    ["ingress", leaves, [...joins, "EnterLoadBalancer"]],
    ["control-plane", leaves, [...joins, "EnterLoadBalancer"]],
    [
      "etcd",
      ["LeaveLoadBalancer", "RemoveMember", "DeleteServer"],
      ["AddLearner", "CreateServer", "PromoteLearner", "EnterLoadBalancer"],
    ],
  ])("replaces a killed %s machine, and its events show the steps in order", async (role, leaving, arriving) => {
    const before = await bank.names(role);
    const [victim] = before;
    await run("machine", "kill", victim);
    await bank.settled([victim]);

    const [replacement, ...others] = (await bank.names(role)).filter((name) => !before.includes(name));
    const events = await bank.events();
    expect(others).toEqual([]);
    expectInOrder(
      events,
      leaving.map((step) => `${victim} ${step}`),
    );
    expectInOrder(
      events,
      [...arriving, "Ready"].map((step) => `${replacement} ${step}`),
    );
    await eventually("the application", () => visit(application));
  });

  it("replaces machines that are frozen, cut off, without a kubelet, or deleted behind its back", async () => {
    await bank.change({ healing: { unhealthyAfter: "20s" } });
    const [[etcd], [ingress], [controlPlane]] = [
      await bank.names("etcd"),
      await bank.names("ingress"),
      await bank.machines("control-plane"),
    ];
    // The newest worker cannot hold both of the application's pods, whose budget would then hold up its drain.
    const worker = (await bank.names("worker")).at(-1);
    await run("machine", "freeze", etcd);
    await run("machine", "isolate", ingress);
    await onMachine(worker, "systemctl", "stop", "kubelet");
    await cloud.compute.deleteServer(controlPlane.status.serverId);
    await bank.settled([etcd, ingress, worker, controlPlane.metadata.name]);
    await expectEtcdMembers(3);
    await eventually("the application", () => visit(application));
  });

  it("makes a deleted load balancer and its DNS names again, at the same address", async () => {
    const tags = { owner: `${(await bank.get()).status.id}-ingress` };
    const [[balancer], records] = [await cloud.loadBalancers.list(tags), await cloud.dns.list(tags)];
    for (const { id } of records) await cloud.dns.delete(id);
    await cloud.loadBalancers.delete(balancer.id);
    await cloud.compute.deletePort(balancer.portId).catch((error) => expect(error.kind).toBe("conflict"));

    await eventually("the application", () => visit(application));
    await eventually("the DNS names", async () => (await cloud.dns.list(tags)).length === records.length);
    expect((await cloud.dns.list(tags)).map(({ address }) => address)).toEqual(records.map(() => application.address));
  });
});

describe("scaling and deleting", () => {
  const allowDisruptions = (maxUnavailable: number) =>
    bank.client.patch(DisruptionBudgets, { namespace: "default", name: "web" }, { spec: { maxUnavailable } });
  const taints = [{ key: "batch", effect: "PreferNoSchedule" }];

  it("C9: names the pod and the budget that hold up the drain of a dropped pool, and waits", async () => {
    await allowDisruptions(0);
    await bank.change({ etcd: { replicas: 5 }, workers: [{ name: "batch", flavor: "small", taints }] });
    const holdup = /the pod default\/web-\S+ is held by the PodDisruptionBudget web/;
    await eventually("the status", async () =>
      (await bank.machines("worker")).some((machine) => holdup.test(verdictOf(machine).message)),
    );
    await eventually("the new worker", async () => (await bank.events()).includes("bank-batch-1 Ready"));
    expect(await run("describe", "bank")).toMatch(holdup);
    expect((await visit(application)).node).toMatch(/^bank-main-/);
  });

  it("takes etcd from 3 members to 5 and to 1, and swaps one worker pool for another", async () => {
    await allowDisruptions(2);
    await bank.settled();
    await expectEtcdMembers(5);
    expect((await bank.client.get(Nodes, { name: "bank-batch-1" })).spec.taints).toEqual(taints);

    await run("scale", "bank", "--pool", "etcd", "--replicas", "1", "--wait");
    await expectEtcdMembers(1);
    expect(await bank.names("worker")).toEqual(["bank-batch-1"]);
    expect((await eventually("the application", () => visit(application))).node).toBe("bank-batch-1");
  });

  it("removes all that the cluster made", async () => {
    const tags = { cluster: (await bank.get()).status.id };
    const inCloud = async () =>
      (
        await Promise.all([
          cloud.compute.listServers(tags),
          cloud.compute.listPorts(tags),
          cloud.loadBalancers.list(tags),
          cloud.dns.list(tags),
        ])
      ).flat();
    expect(await inCloud()).not.toEqual([]);
    await run("delete", "bank", "--yes", "--wait");

    expect(await inCloud()).toEqual([]);
    for (const kind of ["machines", "pools", "loadbalancers", "backups"])
      expect(await run("get", kind)).not.toContain("bank");
    const secrets = await manager.list(Secrets, { namespace: systemNamespace });
    expect(secrets.filter(({ metadata }) => metadata.name.includes("bank"))).toEqual([]);
  });
});
