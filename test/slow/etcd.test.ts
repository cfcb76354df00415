// A cluster whose etcd members lose or damage their data, and whose pod forks without end.
import { beforeAll, expect, test } from "vitest";
import { ConfigMaps, Pods } from "../../src/kube/objects/kinds.js";
import { createCluster, etcdctl, eventually, expectEtcdMembers, onMachine, useOwnManager } from "../support/e2e.js";
import { testImage } from "../support/images.js";

let bank;

const ledger = { namespace: "default", name: "ledger" };
const entry = "a-balance-of-100-that-must-not-change";

useOwnManager();
beforeAll(async () => {
  const healing = { unhealthyAfter: "30s" };
  const workers = [{ name: "main", podPidsLimit: 1024 }];
  bank = await createCluster("bank", { etcd: { replicas: 3 }, ingress: { replicas: 0 }, workers, healing });
  await bank.client.create(ConfigMaps, { metadata: ledger, data: { entry } });
});

test("a pod that forks without end is stopped at its limit", async () => {
  const metadata = { namespace: "default", name: "forker" };
  // It ends by itself if there is no limit.
  const command = ["sh", "-c", "for n in $(seq 1500); do sleep 600 & echo $n; done"];
  const containers = [{ name: "forker", image: testImage, command }];
  await eventually("a pod", () => bank.client.create(Pods, { metadata, spec: { restartPolicy: "Never", containers } }));
  await eventually("its end", async () =>
    /Failed|Succeeded/.test((await bank.client.get(Pods, metadata)).status.phase),
  );
  const { stdout } = await bank.kubectl(["logs", "forker"]);
  expect(stdout).toContain("Cannot fork");
  expect(Math.max(...stdout.match(/^\d+$/gm).map(Number))).toBeCloseTo(1024, -2);
});

test("a founder that has lost its data starts no empty etcd, and is replaced", async () => {
  const founder = (await bank.machines("etcd")).find(({ spec }) => spec.founder).metadata.name;
  await bank.change({ paused: true });
  await onMachine(founder, "systemctl", "stop", "etcd");
  await onMachine(founder, "rm", "-r", "/var/lib/etcd/data");
  await onMachine(founder, "systemctl", "start", "--no-block", "etcd");
  await eventually("it to wait", async () => (await onMachine(founder, "ss", "-ltn")).includes(":2382"));
  expect(await onMachine(founder, "ls", "/var/lib/etcd")).toBe("");

  await bank.change({ paused: false });
  await bank.settled([founder]);
  await expectEtcdMembers(bank, 3);
});

test("a member whose data is damaged is found and replaced, and no other is", async () => {
  const [damaged, ...sound] = await bank.names("etcd");
  const file = "/var/lib/etcd/data/member/snap/db";
  for (const line of (await onMachine(damaged, "grep", "-abo", entry, file)).split("\n")) {
    const place = ["bs=1", "count=4", `seek=${Number.parseInt(line, 10)}`, "conv=notrunc"];
    await onMachine(damaged, "dd", "if=/dev/zero", `of=${file}`, ...place);
  }
  // API servers do this every five minutes.
  const [{ Status }] = JSON.parse(await etcdctl(sound[0], "endpoint", "status", "--write-out=json"));
  await etcdctl(sound[0], "compact", "--physical", String(Status.header.revision));

  await eventually("the alarm to be cleared", async () => (await bank.events()).includes("bank ClearCorruption"));
  await bank.client.patch(ConfigMaps, ledger, { data: { next: "written" } });
  await bank.settled([damaged]);
  expect(await bank.names("etcd")).toEqual(expect.arrayContaining(sound));
  await expectEtcdMembers(bank, 3);
  expect((await bank.client.get(ConfigMaps, ledger)).data.entry).toBe(entry);
});
