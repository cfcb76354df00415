import { parse } from "csv-parse/sync";
import { expect, test } from "vitest";
import { asCsv, asTables } from "../cli/commands/fleet/report.js";
import { reportOn } from "./report.js";
import { sumUsage } from "./usage.js";

const now = Date.parse("2026-03-01T00:00:00Z");
const MiB = 2 ** 20;
const cluster = (namespace, name, version, status = {}) => ({
  metadata: { namespace, name },
  spec: { version },
  status,
});
const pools = (namespace, cluster, workers) =>
  Object.entries({ etcd: 3, "control-plane": 2, ingress: 1, worker: workers }).map(([role, machines]) => ({
    metadata: { namespace },
    spec: { cluster, role },
    status: { machines },
  }));

const report = reportOn(
  [
    cluster("sales", "a", "1.34.3", { lastBackup: "2026-02-28T23:00:00Z", certificatesExpire: "2026-03-20T00:00:00Z" }),
    cluster("sales", "b", "1.34.3", {
      version: "1.33.4",
      lastBackup: "2026-02-28T00:00:00Z",
      lastVolumeBackup: "2026-02-27T00:00:00Z",
      volumeBackupProblem: "b-1: it lacks volumes",
      certificatesExpire: "2026-09-01T00:00:00Z",
    }),
    cluster("hr", "a", "1.34.3"),
  ],
  [...pools("sales", "a", 4), ...pools("sales", "b", 14), ...pools("hr", "a", 4)],
  new Map<string, unknown>([
    ["sales/a", { containers: 50, requestedBytes: 1024 * MiB, usedBytes: 256 * MiB }],
    ["sales/b", { containers: 40, requestedBytes: 999 * MiB }],
    ["hr/a", "no answer"],
  ]),
  now,
);

test("sets containers against the machines of the clusters that answered, and requests against use in the same ones", () => {
  expect(report.total).toEqual({
    clusters: 3,
    readyClusters: 0,
    measuredClusters: 2,
    machines: { all: 40, etcd: 9, "control-plane": 6, ingress: 3, worker: 22 },
    controlShare: 0.375,
    containers: 90,
    containersPerWorker: 5,
    machinesSaved: 60,
    requestedBytes: 1024 * MiB,
    usedBytes: 256 * MiB,
    versions: { "1.33.4": 1, "1.34.3": 2 },
    pastEndOfLife: 0,
    certificatesNearExpiry: 1,
    backupAgeSeconds: 86_400,
    neverBackedUp: 1,
    damagedBackups: 0,
    volumeBackupAgeSeconds: 172_800,
    lackingVolumes: 1,
    freeableBytes: null,
  });
});

test("gives no number for a tenant whose clusters did not answer, in any format", () => {
  expect(report.tenants[0]).toMatchObject({ tenant: "hr", containers: null, machinesSaved: null, usedBytes: null });
  const rows = parse(asCsv(report), { columns: true });
  expect(rows.map(({ tenant, containers, versions }) => [tenant, containers, versions])).toEqual([
    ["hr", "", "1.34.3 (1)"],
    ["sales", "90", "1.33.4 (1) 1.34.3 (1)"],
    ["(all)", "90", "1.33.4 (1) 1.34.3 (2)"],
  ]);
  expect(asTables(report)).toMatch(/^hr +- +- +- +- +- +-$/m);
});

test("counts the clusters that are past their end of life, by the Provider's date if there is one", () => {
  const clusters = [
    cluster("hr", "old", "1.33.4", { version: "1.32.3" }),
    cluster("hr", "extended", "1.32.3", { endOfLife: "2027-01-01" }),
    cluster("hr", "unknown", "1.41.0"),
  ];
  const aged = reportOn(clusters, [], new Map(), now);
  expect(aged.clusters.map(({ endOfLife }) => endOfLife)).toEqual(["2026-02-28", "2027-01-01", undefined]);
  expect(parse(asCsv(aged), { columns: true })[0].pastEndOfLife).toBe("1");
  expect(asTables(aged)).toMatch(/PAST END OF LIFE +VERSIONS\nhr +0 +1 /);
});

test("counts sidecars but not init containers, and the use of only the pods that it counts", () => {
  const container = (memory, more = {}) => ({ resources: { requests: { memory } }, ...more });
  const spec = {
    containers: [container("100Mi"), {}],
    initContainers: [container("1Gi"), container("28Mi", { restartPolicy: "Always" })],
  };
  const metrics = ["web", "coredns"].map((name) => ({
    metadata: { name },
    containers: [{ usage: { memory: "10Mi" } }],
  }));
  expect(sumUsage([{ metadata: { name: "web" }, spec }], metrics)).toEqual({
    containers: 3,
    requestedBytes: 128 * MiB,
    usedBytes: 10 * MiB,
  });
});
