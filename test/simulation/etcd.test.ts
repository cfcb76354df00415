import { expect, test } from "vitest";
import { Machines } from "../../src/api/machine.js";
import { names, running, untilReason } from "./scenario.js";

test("a founder whose disk is rebuilt starts no new cluster, and is replaced", async () => {
  const sim = await running();
  const founder = sim.servers("etcd").find(({ tags }) => tags.founder);
  founder.etcdStarted = undefined;
  sim.scene().database.members.find(({ serverId }) => serverId === founder.id).serverId = "its old disk";
  sim.world.advance(sim.id());
  await sim.until("its replacement", () => !names(sim.servers("etcd")).includes(founder.name));
  await sim.converge();
  expect([founder.etcdStarted, sim.scene().cluster.databases.length]).toEqual([undefined, 1]);
});

test("a leader whose data is corrupt is the one that is replaced, and writes go on before that", async () => {
  const sim = await running();
  const { database } = sim.scene();
  const leader = database.members.find(({ id }) => id === database.leader);
  const sound = names(sim.servers("etcd").filter(({ id }) => id !== leader.serverId));
  [leader.damaged, database.corrupt] = [true, true];
  await sim.until("the alarm to be cleared", () => !database.corrupt, "70s");
  expect(database.members).not.toContain(leader);
  await sim.converge();
  expect(names(sim.servers("etcd"))).toEqual([...sound, "shop-etcd-4"]);
});

test("members that all differ are all kept, and the cluster says to restore", async () => {
  const sim = await running();
  const { database } = sim.scene();
  database.corrupt = true;
  for (const member of database.members) member.damaged = true;
  await untilReason(sim, "DatabaseCorrupt", "2m");
  expect([database.members.length, sim.condition().message]).toEqual([3, expect.stringContaining("sendan restore")]);
});

test("a founder that is retired just as it joins gives way to the next", async () => {
  const sim = await running({ etcd: { replicas: 1 } });
  await sim.backUp("monday");
  const founder = { namespace: "default", name: "shop-etcd-2" };
  sim.afterWrite = ({ name }) => {
    if (name === "keepRevoked" && sim.api.get(Machines, founder))
      sim.api.patch(Machines, founder, { spec: { retire: "the version changes" } });
  };
  sim.change({ restore: { backup: "monday", id: "one", skipBackup: true } });
  await sim.converge("shop", "5m");
  expect(names(sim.servers("etcd"))).toEqual(["shop-etcd-3"]);
});

test("a quorum that is lost while a member is half-way out is reported at once, and a restore ends that", async () => {
  const sim = await running();
  await sim.backUp("monday");
  sim.fate = ({ name }) => (name === "removeMember" ? "refused" : "answered");
  sim.change({ etcd: { replicas: 1 } });
  await sim.until("a member to leave the load balancer", () => sim.steps.some((step) => step.do === "remove-member"));
  for (const { spec, status } of sim.machines("etcd"))
    if (!spec.retire) await sim.cloud.compute.deleteServer(status.serverId);
  await untilReason(sim, "NoQuorum", "2m");
  await sim.until("the way out", () => sim.condition().message.includes("sendan restore shop"), "1m");
  sim.fate = () => "answered";
  sim.change({ restore: { backup: "monday", id: "one", skipBackup: true } });
  await sim.converge();
});

test("a member that dies while another is half-way out is removed first, so that the other can go", async () => {
  const sim = await running();
  sim.fate = ({ name }) => (name === "removeMember" ? "refused" : "answered");
  sim.change({ etcd: { replicas: 1 } });
  await sim.until("a member to leave the load balancer", () => sim.steps.some((step) => step.do === "remove-member"));
  await sim.cloud.compute.deleteServer(sim.machines("etcd").findLast(({ spec }) => !spec.retire).status.serverId);
  await sim.run("1s");
  sim.fate = () => "answered";
  await sim.converge("shop", "5m");
});
