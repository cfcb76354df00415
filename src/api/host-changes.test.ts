import { expect, test } from "vitest";
import { clusterWith } from "../../test/support/decisions.js";
import { hostChangeProblems } from "./host-changes.js";

const flavors = [
  { name: "small", memoryMiB: 1024 },
  { name: "medium", memoryMiB: 2048 },
];
const hostedCluster = clusterWith({ controlPlane: { mode: "hosted", replicas: 2 }, etcd: { replicas: 3 } });
const etcd = (health: string) => [{ spec: { role: "etcd" }, status: { health } }];
const pool = (more: object) => ({ workers: [{ name: "main", replicas: 2, ...more }] });
const restore = (id: string) => ({ ...pool({}), restore: { backup: "monday", id } });

test.each([
  ["losing every worker", pool({ replicas: 0 }), {}, ["spec.workers"]],
  ["losing every pool", { workers: [] }, {}, ["spec.workers"]],
  ["workers that are too small", pool({ replicas: 1, flavor: "small" }), {}, ["spec.workers"]],
  ["a taint on every worker", pool({ taints: [{ key: "gpu", effect: "NoSchedule" }] }), {}, ["spec.workers"]],
  ["autoscaling up to none", pool({ autoscale: { max: 0 } }), {}, ["spec.workers"]],
  ["autoscaling down to none", pool({ autoscale: { min: 0, max: 1 } }), {}, []],
  ["a smaller size that still has room", pool({ replicas: 1 }), {}, []],
  ["a renamed pool", pool({ name: "other" }), {}, []],
  ["growth that is not yet enough", pool({ replicas: 3 }), { hosted: Array(20).fill(hostedCluster) }, []],
  ["emptying when it hosts nothing", { workers: [] }, { hosted: [] }, []],
  ["a restore", restore("new"), {}, ["spec.restore"]],
  ["a restore when its etcd is lost", restore("new"), { machines: etcd("dead") }, []],
  ["a file that names a finished restore", restore("done"), {}, []],
])("a host, and %s", (_, spec, more, refused) => {
  const problems = hostChangeProblems({
    host: clusterWith(spec),
    old: clusterWith(pool({}), { restoreIds: ["done"] }),
    hosted: [hostedCluster],
    machines: etcd("healthy"),
    provider: { status: { flavors } },
    ...more,
  });
  expect([...problems].map(({ field }) => field)).toEqual(refused);
});
