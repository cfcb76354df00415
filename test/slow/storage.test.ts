// Volumes on real machines, with the real kubelet. Each test builds on the last, and the last deletes the cluster.
import { randomUUID } from "node:crypto";
import { execaSync } from "execa";
import { beforeAll, describe, expect, it } from "vitest";
import {
  annotations,
  Claims,
  chapPurpose,
  driverName,
  driverNamespace,
  PersistentVolumes,
  StorageClasses,
} from "../../src/agents/csi/driver.js";
import { StorageTenants } from "../../src/api/storage-tenant.js";
import { sealKeysFile } from "../../src/bootstrap/seal.js";
import { needsSealing, openedSecret } from "../../src/bootstrap/sealed-secrets.js";
import { Namespaces, Nodes, Pods, Secrets, secretText } from "../../src/kube/objects/kinds.js";
import { initiatorName } from "../../src/providers/storage.js";
import { sendan } from "../support/cli.js";
import { eventually, manager, onMachine, openCluster, run, useOwnManager, withTestImage } from "../support/e2e.js";
import { installInitiators, logIn } from "../support/iscsi.js";
import { volumesIn } from "../support/volumes.js";
import { isOnFrontPage, publishPost } from "../support/wordpress.js";

let shop, client, kubectl;
let claim, getClaim, attachmentOf, start, stop, inPod, write, read, ref, untilBound, untilWarned;

const database = async () => volumesIn(shop, "default").attachmentOf("mariadb");
const tenant = () => manager.get(StorageTenants, { namespace: "default", name: shop.name });
const storedClaims = async () => (await tenant()).status.volumes.map((volume) => volume.claim);

/** A volume's CHAP secret, as this node opens it. */
async function chapOf(name: string, node: string) {
  const secret = await client.get(Secrets, { namespace: driverNamespace, name });
  expect(needsSealing(secret)).toBe(false);
  return secretText(openedSecret(JSON.parse(await onMachine(node, "cat", sealKeysFile)), secret, chapPurpose));
}

/** The host's loop devices that serve this volume. */
const loopsOf = (id: string) =>
  execaSync("losetup", ["--list", "--noheadings", "--output=BACK-FILE"])
    .stdout.split("\n")
    .filter((file) => file.includes(id));
const idOf = ({ metadata }) => metadata.annotations[`${driverName}/volume`];

let post: string;
/** The database's node, and a second worker. */
let [home, spare] = ["", ""];

useOwnManager(() => run("demo"));
beforeAll(async () => {
  shop = await withTestImage(await openCluster("shop"));
  ({ client, kubectl } = shop);
  ({ claim, getClaim, attachmentOf, start, stop, inPod, write, read, ref, untilBound, untilWarned } = volumesIn(
    shop,
    "volumes",
  ));
  await shop.change({ workers: [{ name: "main" }, { name: "extra", flavor: "small" }] });
  await client.apply(Namespaces, { metadata: { name: "volumes" } });
  [post] = await Promise.all([publishPost(shop), installInitiators()]);
  home = (await database()).spec.nodeName;
});

describe("a claim", () => {
  it("is mounted for a pod's group, with its class's options, and the kubelet measures it", async () => {
    await client.apply(StorageClasses, {
      metadata: { name: "quiet" },
      provisioner: driverName,
      mountOptions: ["noatime"],
      allowVolumeExpansion: true,
    });
    await claim("notes", "64Mi", { storageClassName: "quiet" });
    await start("writer", "notes", { node: home });
    await write("writer", "first");
    expect(await inPod("writer", "stat", "--format=%u:%g", "/data/note")).toBe("1000:2000");
    expect(await inPod("writer", "cat", "/proc/mounts")).toMatch(/ \/data ext4 rw,noatime/);

    const summary = () => client.json({ path: `/api/v1/nodes/${home}/proxy/stats/summary` });
    const usage = await eventually("the database's usage", async () =>
      (await summary()).pods.flatMap((pod) => pod.volume ?? []).find(({ pvcRef }) => pvcRef?.name === "mariadb"),
    );
    expect(usage.capacityBytes / 2 ** 30).toBeCloseTo(0.95, 1);
    expect(usage.usedBytes).toBeGreaterThan(2 ** 20);
    expect(usage.inodesUsed).toBeGreaterThan(10);
  });

  it("stays pending, and says why, when it is over the limit or asks for what is not offered", async () => {
    await claim("huge", "1Ti");
    await claim("shared", "8Mi", { accessModes: ["ReadWriteMany"] });
    await claim("raw", "8Mi", { volumeMode: "Block" });
    await untilWarned("huge", (await tenant()).spec.limits.capacity);
    await untilWarned("shared", "ReadWriteMany is not offered");
    await untilWarned("raw", "raw block volumes are not offered");
    for (const name of ["huge", "shared", "raw"]) expect((await getClaim(name)).status.phase).toBe("Pending");
    await kubectl(["delete", "pvc", "-n", "volumes", "huge", "shared", "raw"]);
  });

  it("stays mounted while the driver is replaced, and shows its CHAP secret to no process list or log", async () => {
    const { secret } = await chapOf((await getClaim("notes")).spec.volumeName, home);
    const driver = ["-n", "kube-system", "-l", "k8s-app in (csi-node, csi-controller)"];
    const seen = await Promise.all([
      onMachine(home, "ps", "axww"),
      onMachine(home, "journalctl", "--no-pager"),
      kubectl(["logs", "--tail=-1", "--ignore-errors", ...driver]).then(({ stdout }) => stdout),
    ]);
    const signsOfLife = ["qemu-storage-daemon", "kubelet", "mounted volume"];
    expect(seen).toEqual(signsOfLife.map((text) => expect.stringContaining(text)));
    expect(seen.join().includes(secret)).toBe(false);

    await kubectl(["delete", "pod", ...driver]);
    await write("writer", "still");
    expect(await read("writer")).toBe("still");
  });

  it("waits while the backend is unreachable, and carries on when it is back", async ({ onTestFailed }) => {
    const cutOff = [home, ...(await shop.names("control-plane"))];
    const rule = "chain out { type filter hook output priority 0; tcp dport { 3260, 3261 } reject with tcp reset; }";
    await Promise.all(cutOff.map((name) => onMachine(name, "nft", `table ip outage { ${rule}; }`)));
    const mend = () => Promise.all(cutOff.map((name) => onMachine(name, "nft", "delete table ip outage")));
    onTestFailed(() => mend().then(() => {}, console.error));
    let written = false;
    const writing = write("writer", "later").then(() => (written = true));
    await claim("patient", "8Mi");
    await untilWarned("patient", "did not answer");
    await eventually(
      "the initiator to have lost its session",
      async () =>
        (await onMachine(home, "ss", "--no-header", "--tcp", "state", "established", "dport", "3260")).split("\n")
          .length < 2,
    );
    expect(written).toBe(false);

    await mend();
    await Promise.all([writing, untilBound("patient")]);
    expect(await read("writer")).toBe("later");
  });

  it("is expanded, and copied while a pod has it", async () => {
    await client.patch(Claims, ref("notes"), { spec: { resources: { requests: { storage: "128Mi" } } } });
    await eventually("the node to take up the new size", async () => {
      const { capacity, allocatedResourceStatuses } = (await getClaim("notes")).status;
      return capacity.storage === "128Mi" || allocatedResourceStatuses?.storage === "NodeResizeInProgress";
    });
    await write("writer", "grown");
    await claim("copy", "256Mi", { dataSource: { kind: "PersistentVolumeClaim", name: "notes" } });
    await untilBound("copy");
    await stop("writer");

    await shop.settled();
    [spare] = (await shop.names("worker")).filter((name) => name !== home);
    await Promise.all([
      start("writer", "notes", { node: spare }),
      start("reader", "copy", { readOnly: true, node: home }),
    ]);
    const mebibytes = async (pod: string) =>
      Number.parseInt((await inPod(pod, "df", "-BM", "--output=size", "/data")).split("\n")[1], 10);
    expect(await mebibytes("writer")).toBeGreaterThan(100);
    expect(await mebibytes("reader")).toBeGreaterThan(200);
    expect((await getClaim("notes")).status.capacity.storage).toBe("128Mi");
    expect([await read("writer"), await read("reader")]).toEqual(["grown", "grown"]);
    await expect(write("reader", "never")).rejects.toThrow("read-only file system");
  });

  it("leaves its volume when it is deleted, until that is deleted too", async () => {
    const [{ volumeName }, id] = [(await getClaim("copy")).spec, idOf(await attachmentOf("copy"))];
    await eventually("the copy to be counted", async () => (await storedClaims()).includes("volumes/copy"));
    expect(loopsOf(id)).toHaveLength(1);
    await stop("reader");
    await kubectl(["delete", "pvc", "-n", "volumes", "copy", "patient"]);
    const kept = async () =>
      (await client.list(PersistentVolumes)).filter(({ metadata }) => metadata.annotations[annotations.keptUntil]);
    await eventually("both volumes to be kept", async () => (await kept()).length === 2);
    const names = (await kept()).map(({ metadata }) => metadata.name);
    expect(names).toContain(volumeName);
    await kubectl(["delete", "pv", ...names]);
    await eventually("the backend to drop it", async () => !(await storedClaims()).includes("volumes/copy"));
    expect(loopsOf(id)).toEqual([]);
  });
});

it("lets no write through from a node that was frozen, and woke after its volume had moved", async () => {
  const id = idOf(await attachmentOf("notes"));
  const [mounted] = (await onMachine(spare, "findmnt", "--list", "--output=TARGET")).match(/\S+globalmount/);
  await run("machine", "freeze", spare);
  // What Kubernetes does after six minutes without word of a node.
  await client.delete(Pods, ref("writer"), { gracePeriodSeconds: 0 });
  await client.patch(Nodes, { name: spare }, { status: { volumesInUse: null } }, { subresource: "status" });
  await start("heir", "notes", { node: home });
  await write("heir", "owned");

  await run("machine", "recover", spare);
  const staleWrite = ["dd", "if=/dev/urandom", `of=${mounted}/note`, "count=1", "conv=nocreat,notrunc,fsync"];
  await expect(onMachine(spare, ...staleWrite)).rejects.toThrow(/Input\/output error|Read-only|No such file/);
  await eventually("the woken node to let go", () => loopsOf(id).length === 1);
  expect(await read("heir")).toBe("owned");
  await stop("heir");
});

describe("a published post", () => {
  it("survives the death of its database's node", async () => {
    const id = idOf(await database());
    await run("machine", "kill", home);
    // Well short of the six minutes for which Kubernetes would wait by itself.
    await eventually("the post", () => isOnFrontPage(shop, post), 4 * 60_000);
    await shop.settled([home]);
    expect(loopsOf(id)).toHaveLength(1);
  });

  it("is out of reach of the removed node, and of another cluster's, even with the CHAP secret", async () => {
    const { spec, status } = await database();
    const route = status.attachmentMetadata;
    const chap = await chapOf(spec.source.persistentVolumeName, spec.nodeName);
    const tryAs = (name: string) => logIn({ ...route, chap }, name);
    const removed = route.initiator.replace(spec.nodeName, home);
    const stranger = initiatorName(randomUUID(), spec.nodeName);

    expect(await tryAs(route.initiator)).toBe("accepted");
    for (const name of [removed, stranger]) expect(await tryAs(name), name).toBe("Target not found");
    const { initiators } = (await tenant()).status;
    expect([route.initiator, removed].map((name) => initiators.includes(name))).toEqual([true, false]);
  });

  it("is kept when its cluster is deleted, until someone says otherwise", async () => {
    const id = idOf(await database());
    await client.close();
    const { stdout, stderr, exitCode } = await sendan(["delete", shop.name, "--yes", "--wait"]);
    expect(exitCode, stderr).toBe(0);
    expect(stdout + stderr).toMatch(/Kept 2 volumes .*default\/mariadb/);
    expect(loopsOf(id)).toEqual([]);
    await eventually("the volume to be listed", async () => (await run("storage", "kept")).includes(id));

    const [, kept] = /sendan storage remove (\S+)/.exec(stdout + stderr);
    await run("storage", "remove", kept, "--yes", "--wait");
    expect(await run("storage", "kept")).not.toContain(id);
  });
});
