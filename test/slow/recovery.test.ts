// One small cluster, and the troubles that replacing a machine does not mend by itself. Each test builds on the last.
import { randomBytes, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { connect } from "node:tls";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { Backups } from "../../src/api/backup.js";
import { clusterSelector, systemNamespace } from "../../src/api/names.js";
import { Providers } from "../../src/api/provider.js";
import { openStore } from "../../src/backups/index.js";
import { unseal, WrongKey } from "../../src/backups/seal.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { ConfigMaps, Secrets } from "../../src/kube/objects/kinds.js";
import {
  cloud,
  createCluster,
  etcdctl,
  eventually,
  expectInOrder,
  manager,
  openCluster,
  run,
  useOwnManager,
} from "../support/e2e.js";
import { expectSecondRestore, revocableToken } from "../support/restores.js";
import { startS3 } from "../support/s3.js";

let vault;
let s3;
let token;

const note = (name: string) => ({ namespace: "default", name });
const write = (name: string, text = name) => vault.client.apply(ConfigMaps, { metadata: note(name), data: { text } });

useOwnManager();
beforeAll(async () => {
  s3 = await startS3();
  await manager.apply(Secrets, {
    metadata: { namespace: systemNamespace, name: s3.settings.secret },
    stringData: s3.secret,
  });
  await manager.apply(Providers, {
    metadata: { name: "offsite" },
    spec: { type: "local", backups: { s3: s3.settings } },
  });
  await eventually(
    "the Provider",
    async () => currentCondition(await manager.get(Providers, { name: "offsite" })).state === "ready",
  );
  vault = await createCluster("vault", {
    version: "1.32.3",
    provider: "offsite",
    etcd: { quotaMiB: 32 },
    ingress: { replicas: 0 },
    workers: [],
  });
});

afterAll(() => s3?.stop());

describe("etcd", () => {
  it("comes back from a full-database alarm by itself", async () => {
    const fill = (round: number) => write("churn", `${round}`.padEnd(900_000, ".")).then(() => "", String);
    let refusal = "";
    for (let round = 0; round < 200 && !refusal; round++) refusal = await fill(round);
    expect(refusal).toContain("database space exceeded");

    await eventually("a write to be taken", () => write("churn"));
    await eventually("the event", async () => (await vault.events()).includes("vault Disarm"));
    expectInOrder(await vault.events(), ["vault Compact", "vault Defragment", "vault Disarm"]);
    expect(await etcdctl((await vault.names("etcd"))[0], "alarm", "list")).toBe("");
  });

  it("is backed up on a schedule to S3, encrypted, and old backups go", async () => {
    await write("before-the-backup");
    const store = openStore({ s3: s3.settings }, s3.secret);
    const taken = async () =>
      (await manager.list(Backups, clusterSelector(note("vault")))).filter(
        ({ status }) => status?.takenAt && status.key,
      );
    await vault.change({ backup: { every: "5s", keep: 1 } });
    const { status: first } = await eventually("a backup", async () => (await taken())[0]);
    await expect(buffer(unseal(await store.get(first.key), randomBytes(32)))).rejects.toThrow(WrongKey);

    await eventually("a newer one to take its place", async () =>
      (await taken()).every(({ status }) => status.key !== first.key),
    );
    await vault.change({ backup: { every: "24h" } });
    await expect(store.get(first.key).then(buffer)).rejects.toThrow(/cannot read .*404/s);
  });

  it("says so when its last machine is lost while healing is off, and is restored from the backup", async () => {
    token = await revocableToken(vault);
    await run("backup", "vault", "--wait");
    await write("after-the-backup");
    await vault.change({ healing: { enabled: false } });
    const before = await vault.names();
    await cloud.compute.deleteServer((await vault.machines("etcd"))[0].status.serverId);
    await eventually("the cluster to say so", async () =>
      currentCondition(await vault.get()).message.includes("sendan restore vault"),
    );
    expect(await vault.names()).toEqual(before);

    await run("restore", "vault", "--yes", "--wait");
    await vault.change({ healing: { enabled: true } });
    await vault.settled(before);
    vault = await openCluster("vault");
    expect(await vault.client.get(ConfigMaps, note("before-the-backup"))).toMatchObject({
      data: { text: "before-the-backup" },
    });
    expect(await vault.client.get(ConfigMaps, note("after-the-backup"))).toBeUndefined();
    await write("after-the-restore");
  });
});

describe("a second restore from one backup", () => {
  it("takes etcd's revision forward, revives no revoked token, and saves the state that it replaces", async () => {
    await expectSecondRestore(vault, token);
    vault = await openCluster("vault");
  });
});

describe("certificates with a short lifetime", () => {
  async function apiCertificate() {
    const { ca } = await vault.client.connection.credentials();
    const socket = connect({ host: vault.endpoints.api.address, port: 6443, ca });
    await once(socket, "secureConnect");
    const { validTo } = new X509Certificate(socket.getPeerCertificate().raw);
    socket.destroy();
    return Date.parse(validTo);
  }

  it("are renewed early, even in a pause, so the cluster and the manager's way into it outlive them", async () => {
    const longLived = await vault.names();
    await vault.change({ certificateLifetime: "3m" });
    await vault.settled(longLived);
    await run("pause", "vault");
    const [first, expiry] = [await vault.names(), await apiCertificate()];
    expect(expiry).toBeLessThan(Date.now() + 3 * 60_000);

    await eventually("the first certificates to have expired", () => Date.now() > expiry);
    expect(await apiCertificate()).toBeGreaterThan(expiry);
    await eventually("the first machines to be gone", async () =>
      (await vault.names()).every((name) => !first.includes(name)),
    );
    await eventually("a write", () => write("after-the-expiry"));
    await run("backup", "vault", "--wait");
  });
});

it("takes its backups in S3 with it when it is purged", async () => {
  const store = openStore({ s3: s3.settings }, s3.secret);
  const { key } = (await manager.list(Backups)).find(({ status }) => status?.takenAt).status;
  await store.get(key).then(buffer);
  await run("delete", "vault", "--purge", "--yes", "--wait");
  await expect(store.get(key)).rejects.toThrow(/cannot read .*404/s);
});
