// A cluster whose control plane is pods on a host, brought back from a backup and from sleep.
import { beforeAll, expect, test } from "vitest";
import { deployApplication, visit } from "../support/application.js";
import { eventually, run, useOwnManager } from "../support/e2e.js";
import { createHost, createHosted, hasNote, namespaceOnHost, podsOn, writeNote } from "../support/hosting.js";
import { expectSecondRestore, revocableToken } from "../support/restores.js";

let host, green, application, token;

useOwnManager();
beforeAll(async () => {
  host = await createHost("hotel", 2, ["1.33.4"]);
  green = await createHosted("green", { etcd: 3, api: 2, ingress: 1 });
  application = await deployApplication(green, 1);
  await writeNote(green, "before");
});

test("an etcd member that loses its volume is replaced, and the others are not restarted", async () => {
  const others = async () =>
    (await podsOn(host, green)).flatMap(({ metadata }) => (metadata.name === "etcd-1" ? [] : metadata.uid));
  const before = await others();
  await host.kubectl(["delete", "--wait=false", "-n", await namespaceOnHost(green), "pvc/data-etcd-1", "pod/etcd-1"]);
  await eventually("a new member", async () => (await green.events()).includes("green AddMember"));
  await green.settled();
  expect([await others(), await hasNote(green, "before")]).toEqual([before, true]);
});

test("a backup is restored, and a killed worker is then replaced", async () => {
  token = await revocableToken(green);
  await run("backup", "green", "--wait");
  await writeNote(green, "after");
  await run("restore", "green", "--yes", "--wait");
  expect([await hasNote(green, "before"), await hasNote(green, "after")]).toEqual([true, false]);

  const [worker] = await green.names("worker");
  await run("machine", "kill", worker);
  await green.settled([worker]);
  expect(await green.names("worker")).toHaveLength(1);
});

test("a second restore from that backup takes etcd's revision forward, and revives no revoked token", () =>
  expectSecondRestore(green, token));

test("its host can be neither emptied nor restored under it", async () => {
  for (const line of ["scale hotel --pool main --replicas 0", "restore hotel --yes"])
    await expect(run(...line.split(" "))).rejects.toThrow("hotel runs the control planes of 1 cluster");
});

test("asleep it has no machine and no pod, and it wakes with its objects and addresses", async () => {
  const counts = async () => [(await green.machines()).length, (await podsOn(host, green)).length];
  expect(await counts()).toEqual([2, 5]);
  expect(await run("hibernate", "green", "--wait")).toContain("green is asleep");
  expect(await counts()).toEqual([0, 0]);
  await run("wake", "green", "--wait");
  expect((await green.get()).status.endpoints).toEqual(green.endpoints);
  await eventually("the application", () => visit(application));
});
