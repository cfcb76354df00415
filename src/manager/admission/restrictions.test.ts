import { expect, test } from "vitest";
import { Clusters } from "../../api/cluster.js";
import { clusterRestrictions } from "./restrictions.js";

const cluster = (spec = {}, metadata = {}) => ({
  metadata: { name: "shop", ...metadata },
  spec: Clusters.spec.parse({ version: "1.33.4", ...spec }),
});

test.each([
  ["team", true],
  ["sendan.dev", true],
  ["notsendan.dev/x", true],
  ["sendan.dev.example.test/x", true],
  ["sendan.dev/x", false],
  ["admin.sendan.dev/x", false],
])("whether a member may give a Cluster the label %s", (key, may) => {
  expect(clusterRestrictions(cluster({}, { labels: { [key]: "yes" } }))).toHaveLength(may ? 0 : 1);
});

test.each([
  ["example.test/gpu", true],
  ["node-role.kubernetes.io/worker", true],
  ["node-role.kubernetes.io/batch", true],
  ["node-role.kubernetes.io/ingress", false],
  ["node-role.kubernetes.io/master", false],
  ["kubernetes.io/hostname", false],
  ["topology.kubernetes.io/zone", false],
  ["node-restriction.kubernetes.io/trusted", false],
])("whether a member may give nodes the label or taint %s", (key, may) => {
  const workers = [{ name: "main", labels: { [key]: "" }, taints: [{ key, effect: "NoSchedule" }] }];
  expect(clusterRestrictions(cluster({ workers }))).toHaveLength(may ? 0 : 2);
});

test("a member keeps all that an administrator has set, and could have set none of it", () => {
  const spec = {
    certificateLifetime: "1h",
    backup: { every: "5m", keep: 500 },
    workers: [{ name: "main", labels: { "topology.kubernetes.io/region": "north" } }],
  };
  const metadata = { labels: { "admin.sendan.dev/tier": "gold" }, finalizers: ["sendan.dev/cleanup"] };
  expect(clusterRestrictions(cluster({ ...spec, paused: true }, metadata), cluster(spec, metadata))).toEqual([]);
  expect(clusterRestrictions(cluster(spec, metadata), cluster())).toHaveLength(6);
});
