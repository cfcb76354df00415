import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { Clusters } from "../../api/cluster.js";
import { stalled } from "../../domain/reasons/index.js";
import { installPackages } from "../../host/packages.js";
import { packageRoot } from "../../host/paths.js";
import { WorkQueue } from "../../kube/controller/queue.js";
import { conditionsFor } from "../../kube/objects/conditions.js";
import { CloudError } from "../../providers/drivers.js";
import { Metrics } from "./metrics.js";

const folder = join(packageRoot, "monitoring");
beforeAll(() => installPackages(["prometheus"]));

test("promtool accepts the alert rules, and each fires for its trouble and for nothing else", async () => {
  expect((await execa("promtool", ["check", "rules", "alerts.yaml"], { cwd: folder })).stdout).toContain("16 rules");
  expect((await execa("promtool", ["test", "rules", "alerts.test.yaml"], { cwd: folder })).stdout).toContain("SUCCESS");
});

test("the leader serves every metric that an alert reads, and a follower says nothing of the fleet", async () => {
  const metadata = { namespace: "sales", name: "shop", generation: 1, creationTimestamp: "2026-01-01T00:00:00Z" };
  const status = {
    ...conditionsFor(stalled("Broken", ""), { metadata }, {}, 0),
    certificatesExpire: "1970-01-02T00:00:00Z",
    founded: true,
  };
  const cluster = { metadata, spec: Clusters.spec.parse({ version: "1.33.4" }), status };
  const provider = { metadata: { name: "local" }, spec: { backups: {} } };
  const store = { list: (kind) => [kind === Clusters ? cluster : provider], get: () => provider };
  const metrics = new Metrics();
  metrics.follow({ store, holds: () => true, queues: new Map([["machine", new WorkQueue(async () => undefined)]]) });
  metrics.passEnded("machine", 10, true);
  const cloud = metrics.counting("local", { dns: { list: () => Promise.reject(new CloudError("quota", "full")) } });
  await expect(cloud.dns.list({})).rejects.toThrow("full");

  const page = await metrics.registry.metrics();
  const read = new Set((await readFile(join(folder, "alerts.yaml"), "utf8")).match(/sendan_\w+/g));
  expect(read).toContain("sendan_leader");
  expect([...read].filter((name) => !new RegExp(`^${name}\\b`, "m").test(page))).toEqual([]);
  expect(page).toContain('sendan_cloud_calls_total{provider="local",call="dns.list",result="quota"} 1');
  expect(page).toContain('sendan_clusters{condition="Stalled"} 1');
  expect(page).toContain('sendan_cluster_certificate_expiry_timestamp_seconds{tenant="sales",cluster="shop"} 86400');

  metrics.follow(undefined);
  expect((await metrics.registry.metrics()).match(/^sendan_(leader|cluster).*/gm)).toEqual(["sendan_leader 0"]);
});
