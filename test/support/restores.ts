// What holds of a restore on real machines, whether the control plane is dedicated or hosted.
import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import { Backups } from "../../src/api/backup.js";
import { clusterSelector } from "../../src/api/names.js";
import { Client } from "../../src/kube/client/client.js";
import { whoAmI } from "../../src/kube/client/who-am-i.js";
import { ConfigMaps, ServiceAccounts } from "../../src/kube/objects/kinds.js";
import { pause } from "../../src/time.js";
import { requestToken } from "../../src/workload-cluster/kube/access.js";
import { eventually, manager, run, type TestCluster } from "./e2e.js";

const account = { namespace: "default", name: "leaked" };

/** Makes an account, and returns a probe of whether the cluster takes its token. */
export async function revocableToken({ client }: TestCluster) {
  await client.create(ServiceAccounts, { metadata: account });
  const credentials = {
    ...(await client.connection.credentials()),
    token: await requestToken(client, account, 3_600_000),
  };
  return () => {
    const holder = new Client({ server: client.connection.server, credentials: () => credentials });
    return whoAmI(holder)
      .then(
        () => "accepted",
        (error) => error.code,
      )
      .finally(() => holder.close());
  };
}

/** For a cluster that has just been restored from a backup which has that account in it. */
export async function expectSecondRestore(cluster: TestCluster, tryToken: () => Promise<unknown>) {
  const { client, name } = cluster;
  const write = async (name: string) =>
    BigInt((await client.create(ConfigMaps, { metadata: { namespace: "default", name } })).metadata.resourceVersion);
  expect(await tryToken()).toBe("accepted");
  await client.delete(ServiceAccounts, account);
  // Each API server remembers a good token for 10 s, so one refusal says nothing of the others.
  let acceptedAt = Date.now();
  await eventually("every API server to refuse the token", async () => {
    if ((await tryToken()) !== 401) acceptedAt = Date.now();
    return Date.now() - acceptedAt > 10_000;
  });
  const [revision, machines] = [await write("between-the-restores"), await cluster.names()];
  const saved = async () =>
    (await manager.list(Backups, clusterSelector(cluster)))
      .filter(({ spec }) => spec.reason === "restore")
      .map(({ metadata }) => metadata.name);
  const savedBefore = await saved();

  const answers = new Set();
  await run("restore", name, "--yes", "--backup", (await cluster.get()).spec.restore.backup);
  await eventually(
    "every machine to be replaced",
    async () => {
      answers.add(await tryToken());
      return (await cluster.names()).every((machine) => !machines.includes(machine));
    },
    10 * 60_000,
  );
  await cluster.settled();
  expect([answers.has(401), answers.has("accepted")]).toEqual([true, false]);
  expect(await client.get(ServiceAccounts, account)).toBeDefined();
  // The name is free again, and the administrator's kubeconfig still works.
  expect(await write("between-the-restores")).toBeGreaterThan(revision);
  expect((await saved()).filter((backup) => !savedBefore.includes(backup))).toHaveLength(1);
}

/** Makes a ConfigMap five times a second, until one is not acknowledged. */
export function startNoteWriter({ client }: TestCluster) {
  const acknowledged: { name: string; at: number }[] = [];
  const labels = { writer: randomUUID() };
  const ended = (async () => {
    for (; ; await pause(200)) {
      const name = `${labels.writer}-${acknowledged.length}`;
      await client.create(ConfigMaps, { metadata: { namespace: "default", name, labels } });
      acknowledged.push({ name, at: Date.now() });
    }
  })().catch(() => {});
  return {
    ended,
    untilMore: (count: number) => eventually(`${count} notes`, () => acknowledged.length >= count),
    /** Checks that the cluster has every note up to its point of recovery, which is within a minute of the last. */
    async expectRecovered(cluster: TestCluster) {
      const point = Date.parse((await cluster.get()).status.restore.at);
      expect(acknowledged.at(-1).at - point).toBeLessThanOrEqual(60_000);
      const kept = (await cluster.client.list(ConfigMaps, { labels })).map(({ metadata }) => metadata.name);
      // The answer to a write can overtake the watch by a moment.
      const due = acknowledged.filter(({ at }) => at <= point - 1000).map(({ name }) => name);
      expect(due).not.toEqual([]);
      expect(kept).toEqual(expect.arrayContaining(due));
    },
  };
}

/** Waits for the restore that Sendan begins by itself to end. */
export async function untilRecovered(cluster: TestCluster, machines: string[]) {
  await eventually("a restore to begin", async () => (await cluster.get()).status.restore?.cause === "etcd-lost");
  await cluster.settled(machines);
}
