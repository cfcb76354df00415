// A cluster whose pools change size, and one of which takes the place of another.
import { beforeAll, expect, it } from "vitest";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { DisruptionBudgets, Nodes } from "../../src/kube/objects/kinds.js";
import { deployApplication, visit } from "../support/application.js";
import { createCluster, eventually, expectEtcdMembers, run, useOwnManager } from "../support/e2e.js";

let bank;
let application;

useOwnManager();
beforeAll(async () => {
  bank = await createCluster("bank", {
    etcd: { replicas: 3 },
    workers: [{ name: "main", replicas: 2 }],
  });
  application = await deployApplication(bank, 2);
});

const allowDisruptions = (maxUnavailable: number) =>
  bank.client.patch(DisruptionBudgets, { namespace: "default", name: "web" }, { spec: { maxUnavailable } });
const taints = [{ key: "batch", effect: "PreferNoSchedule" }];

it("names the pod and the budget that hold up the drain of a dropped pool, and waits", async () => {
  await allowDisruptions(0);
  await bank.change({ etcd: { replicas: 5 }, workers: [{ name: "batch", flavor: "small", taints }] });
  const blocker = /the pod default\/web-\S+ is held by the PodDisruptionBudget web/;
  await eventually("the status", async () =>
    (await bank.machines("worker")).some((machine) => blocker.test(currentCondition(machine).message)),
  );
  await eventually("the new worker", async () => (await bank.events()).includes("bank-batch-1 Ready"));
  expect(await run("describe", "bank")).toMatch(blocker);
  expect((await visit(application)).node).toMatch(/^bank-main-/);
});

it("takes etcd from 3 members to 5 and to 1, and swaps one worker pool for another", async () => {
  await allowDisruptions(2);
  await bank.settled();
  await expectEtcdMembers(bank, 5);
  expect((await bank.client.get(Nodes, { name: "bank-batch-1" })).spec.taints).toEqual(taints);

  await run("scale", "bank", "--pool", "etcd", "--replicas", "1", "--wait");
  await expectEtcdMembers(bank, 1);
  expect(await bank.names("worker")).toEqual(["bank-batch-1"]);
  expect((await eventually("the application", () => visit(application))).node).toBe("bank-batch-1");
});
