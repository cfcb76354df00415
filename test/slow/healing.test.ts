// Each way in which a machine or a load balancer can fail, on a cluster that can lose any one machine.
import { beforeAll, expect, it } from "vitest";
import { deployApplication, visit } from "../support/application.js";
import {
  cloud,
  createCluster,
  eventually,
  expectEtcdMembers,
  expectInOrder,
  onMachine,
  run,
  useOwnManager,
} from "../support/e2e.js";

let bank;
let application;

useOwnManager();
beforeAll(async () => {
  bank = await createCluster("bank", {
    etcd: { replicas: 3 },
    controlPlane: { replicas: 2 },
    ingress: { replicas: 2 },
    workers: [{ name: "main", replicas: 2 }],
  });
  application = await deployApplication(bank, 2);
});

const joins = ["CreateServer", "RevokeJoin", "AdmitNode"];
const leaves = ["LeaveLoadBalancer", "RemoveNode", "DeleteServer"];
it.each([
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
  await expectEtcdMembers(bank, 3);
  await eventually("the application", () => visit(application));
});

it("makes a deleted load balancer and its DNS names again, at the same address", async () => {
  const tags = { owner: `${(await bank.get()).status.id}-ingress` };
  const [[balancer], records] = [await cloud.loadBalancers.list(tags), await cloud.dns.list(tags)];
  expect(records).not.toEqual([]);
  for (const { id } of records) await cloud.dns.delete(id);
  await cloud.loadBalancers.delete(balancer.id);
  await cloud.compute.deletePort(balancer.portId).catch((error) => expect(error.kind).toBe("conflict"));

  await eventually("the application", () => visit(application));
  await eventually("the DNS names", async () => (await cloud.dns.list(tags)).length === records.length);
  expect((await cloud.dns.list(tags)).map(({ address }) => address)).toEqual(records.map(() => application.address));
});

it("replaces a machine that never joins", async () => {
  await bank.change({
    healing: { joinWithin: "45s" },
    workers: [
      { name: "main", replicas: 2 },
      { name: "spare", flavor: "small" },
    ],
  });
  await eventually("the machine to be frozen as it boots", () =>
    run("machine", "freeze", "bank-spare-1").then(() => true),
  );
  await eventually("the cluster to say why it stalls", async () =>
    (await run("describe", "bank")).includes("bank-spare-1 never became healthy"),
  );
  await bank.change({ healing: { joinWithin: "10m" } });
  await bank.settled(["bank-spare-1"]);
});
