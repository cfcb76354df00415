// The files that the released commit wrote open whole. The slow suite `takeover` runs a manager on them.
import { cp, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { resources } from "../../src/api/crds.js";
import { writeDescriptor } from "../../src/backups/descriptor.js";
import { openStore, unseal } from "../../src/backups/index.js";
import { inventory } from "../../src/backups/inventory.js";
import { decoded } from "../../src/kube/client/etcd-entries.js";
import { readArchive } from "../../src/manager/embedded/archive.js";
import { fixture } from "./write-fixture.js";

/** As the cluster's Secret in manager.backup has it, which only an API server decrypts. */
const backupsKey = Buffer.from("0tuRCmm9kh8g4/r/AeR4ODx+ktj+U39Tsasypiu3hqk=", "base64");

const objects = [];
const { entries } = await readArchive(join(fixture.folder, "manager.backup"), fixture.passphrase);
for await (const { key, value } of entries)
  if (decoded(key).startsWith("/registry/sendan.dev/")) objects.push(JSON.parse(decoded(value)));

test("every resource in its manager's backup keeps its spec and its status", () => {
  expect(objects.map(({ kind }) => kind)).toEqual(expect.arrayContaining(["Cluster", "Machine", "Backup", "Provider"]));
  for (const { kind, spec, status = {} } of objects) {
    const schemas = resources.find((resource) => resource.kind === kind);
    expect([schemas.spec.parse(spec), schemas.status.parse(status)]).toMatchObject([spec, status]);
  }
});

test("its cluster's backup opens, and the store tells what it is once it has its descriptor", async () => {
  const directory = await mkdtemp(join(tmpdir(), "sendan-fixture-"));
  onTestFinished(() => rm(directory, { recursive: true }));
  await cp(join(fixture.folder, "store"), directory, { recursive: true });
  const [store, backup] = [openStore({ directory }), objects.find(({ kind }) => kind === "Backup")];
  expect(JSON.stringify(await json(unseal(await store.get(backup.status.key), backupsKey)))).toContain(
    "released-main-1",
  );

  expect(await inventory(store)).toMatchObject([{ cluster: "default/released", problem: "it has no descriptor" }]);
  await writeDescriptor(store, backup);
  const { clusterId: id, takenAt: newest } = backup.status;
  expect(await inventory(store)).toMatchObject([{ id, newest, backup: "monday", problem: undefined }]);
});
