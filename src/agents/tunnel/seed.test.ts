import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createAuthority, issue } from "../../bootstrap/pki.js";
import { choosePorts } from "../../manager/embedded/ports.js";
import { waitFor } from "../../time.js";
import { isListening } from "../../workload-cluster/kube/snapshot-sender.js";
import { seed } from "./seed.js";

const [host, day] = ["127.0.0.1", 86_400_000];

async function settings() {
  const data = await mkdtemp(join(tmpdir(), "sendan-seed-"));
  onTestFinished(() => rm(data, { recursive: true }));
  const authority = await createAuthority("etcd", day);
  const pair = await issue(authority, { commonName: "member", hosts: [host], usages: ["server"], lifetimeMs: day });
  const { etcd: port } = await choosePorts();
  return {
    data,
    mayFound: false,
    port,
    tls: { ...pair, ca: authority.cert },
    options: [],
    scratch: join(data, "scratch"),
  };
}

test("a member with an empty volume can be asked whether it waits, and goes on waiting", async () => {
  const given = await settings();
  const waits = () => isListening({ host, port: given.port, ca: given.tls.ca });
  expect(await waits()).toBe(false);
  let isAdded = false;
  const seeding = seed({ ...given, isExpected: async () => isAdded }, new AbortController().signal);
  await waitFor("the member to listen", waits);
  expect(await waits()).toBe(true);
  isAdded = true;
  await seeding;
});

test("a volume that cannot be read is not taken for an empty one", async () => {
  const given = await settings();
  const data = join(given.data, "x".repeat(300));
  await expect(seed({ ...given, data }, new AbortController().signal)).rejects.toThrow("ENAMETOOLONG");
});
