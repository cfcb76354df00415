import { expect, test } from "vitest";
import { clusterWith, machineOf, poolsOf } from "../../../test/support/decisions.js";
import { controlPlaneState } from "../../domain/control-plane/state.js";
import { inTurn } from "./order.js";

const before = poolsOf(clusterWith());
const upgraded = poolsOf(clusterWith({ version: "1.34.3", ingress: { flavor: "large" } }));
const restored = poolsOf(clusterWith({}, { restore: { id: "again" } }));
const [etcd, api] = [0, 1];
const of = (pools, index, description = "healthy") => machineOf(pools[index], 1, description);
const on = (machines) => controlPlaneState(clusterWith(), machines);

/** The roles whose pools are given their new template. */
function moving(wanted, machines, existing = before) {
  const isWanted = ({ spec }, index) => JSON.stringify(spec.template) === JSON.stringify(wanted[index].spec.template);
  return inTurn(wanted, existing, on(machines))
    .filter(isWanted)
    .map(({ spec }) => spec.role)
    .join(" ");
}

test.each([
  ["at first", [of(before, api)], "control-plane"],
  ["while an old API server is left", [of(before, api, "retiring"), of(upgraded, api)], "control-plane"],
  ["until a new API server has served", [of(upgraded, api, "starting")], "control-plane"],
  ["once every API server is new", [of(upgraded, api)], "etcd control-plane ingress worker"],
])("the pools that an upgrade reaches %s", (_, machines, roles) => {
  expect(moving(upgraded, machines)).toBe(roles);
});

test.each([
  ["at first", [of(before, etcd), of(before, api)], "etcd"],
  ["once etcd is restored", [of(restored, etcd), of(before, api)], "etcd control-plane"],
  ["once the API servers are new", [of(restored, etcd), of(restored, api)], "etcd control-plane ingress worker"],
])("the pools that a restore reaches %s", (_, machines, roles) => {
  expect(moving(restored, machines)).toBe(roles);
});

test("a pool keeps its whole template until its turn, so each machine is replaced once", () => {
  expect(inTurn(upgraded, before, on([of(before, api)]))[2].spec.template).toEqual(before[2].spec.template);
});

test("a pool that is added during an upgrade starts from an old API server's release", () => {
  const worker = inTurn(upgraded, before.slice(0, 3), on([of(upgraded, api), of(before, api)]))[3];
  expect(worker.spec.template).toMatchObject({ version: "1.33.4", image: "image-1.33.4" });
});

test("so does one that is added during the upgrade of a hosted control plane", () => {
  const status = { hosted: { version: "1.33.4" }, previousRelease: before[api].spec.template };
  const cluster = clusterWith({ version: "1.34.3", controlPlane: { mode: "hosted" } }, status);
  const pools = inTurn(poolsOf(cluster), [], controlPlaneState(cluster, []));
  expect(pools.map(({ spec }) => spec.template.image)).toEqual(["image-1.33.4", "image-1.33.4"]);
});
