import { expect, test } from "vitest";
import { clusterWith, poolsOf } from "../../test/support/decisions.js";

test("a hosted cluster has no machines for etcd or its control plane", () => {
  const rolesOf = (mode) => poolsOf(clusterWith({ controlPlane: { mode } })).map(({ spec }) => spec.role);
  expect(rolesOf("dedicated")).toEqual(["etcd", "control-plane", "ingress", "worker"]);
  expect(rolesOf("hosted")).toEqual(["ingress", "worker"]);
});
