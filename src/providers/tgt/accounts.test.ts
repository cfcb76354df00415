import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Accounts, accountView } from "./accounts.js";
import { storageLayout } from "./layout.js";

test("opens a record from before there were snapshots, and retains its volumes", async ({ onTestFinished }) => {
  const layout = storageLayout(await mkdtemp(join(tmpdir(), "sendan-accounts-")));
  onTestFinished(() => rm(layout.folder, { recursive: true }));
  const initiator = "iqn.2026-01.dev.sendan:shop:a";
  const account = { id: "shop", tags: { cluster: "shop" }, limits: { capacity: 2 ** 30 }, initiators: [initiator] };
  const volume = { name: "pvc-1", bytes: 2 ** 20, claim: "default/data", id: "abc" };
  const volumes = [{ ...volume, source: "def", attachment: { initiator, user: "0123", secret: "secret" } }];
  await mkdir(join(layout.accounts, "shop"), { recursive: true });
  const stored = { version: 1, record: { ...account, volumes } };
  await writeFile(join(layout.accounts, "shop/account.json"), JSON.stringify(stored));

  const accounts = new Accounts(layout);
  await accounts.load();
  expect(accounts.list()).toEqual([{ ...stored.record, snapshots: [] }]);
  expect(accounts.list().map(accountView)).toEqual([
    { ...account, volumes: [{ ...volume, attachedTo: initiator, reclaimPolicy: "Retain" }] },
  ]);
});
