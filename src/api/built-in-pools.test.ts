import { expect, test } from "vitest";
import { clusterWith } from "../../test/support/decisions.js";
import { defaultReplicasOn } from "./built-in-pools.js";
import { clusterClaim } from "./quota.js";

const offering = (type) => [{ metadata: { name: "local" }, status: { defaultReplicas: defaultReplicasOn(type) } }];

test.each([
  ["a new cluster on local", "local", {}, {}, 4],
  ["a new cluster on OpenStack", "openstack", {}, {}, 8],
  ["one that gives a size", "openstack", { etcd: { replicas: 1 } }, {}, 6],
  ["one that has begun", "local", {}, { release: {}, defaultReplicas: defaultReplicasOn("sim") }, 8],
  ["one from before the defaults were recorded", "openstack", {}, { release: {} }, 4],
])("the quota counts the default machines of %s", (_, type, spec, status, machines) => {
  expect(clusterClaim(clusterWith(spec, status), offering(type)).amounts.machines).toBe(machines);
});
