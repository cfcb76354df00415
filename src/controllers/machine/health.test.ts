import { expect, test } from "vitest";
import { readyNode, seenMachine } from "../../../test/support/decisions.js";
import { assessHealth } from "./health.js";

const failing = { balancer: { member: { healthy: false } } };
const away = { unreachable: "no", node: undefined };
const fresh = { status: { joined: undefined, served: undefined }, node: undefined };

test.each([
  ["worker", "that is Ready", {}, "healthy"],
  ["worker", "that is powered off", { server: { state: "stopped" } }, "dead"],
  ["worker", "whose server is gone", { server: undefined }, "dead"],
  ["worker", "that is said to be gone, but answers", { server: undefined, answersThoughGone: true }, "healthy"],
  ["worker", "whose server is not made yet", { ...fresh, server: undefined }, "starting"],
  ["worker", "for which the cloud had no host", { ...fresh, server: { state: "failed" } }, "starting"],
  ["worker", "with a fault", { node: { ...readyNode, fault: "DiskPressure" } }, "unhealthy"],
  ["worker", "whose Node is gone", { node: undefined }, "unhealthy"],
  ["worker", "whose API is away", away, "unknown"],
  ["ingress", "that fails its check", failing, "unhealthy"],
  ["ingress", "whose load balancer has not reported", { balancer: undefined }, "unknown"],
  ["control-plane", "that passes its check while the API is away", away, "unknown"],
  ["control-plane", "that fails its check while the API is away", { ...away, ...failing }, "unhealthy"],
  ["etcd", "that passes its check", {}, "healthy"],
  ["etcd", "that fails its check", failing, "unhealthy"],
])("the health of a %s machine %s", (role, _, seen, health) => {
  expect(assessHealth(seenMachine(role, seen)).health).toBe(health);
});

test("a first API server that is still starting is not reported as an API that has gone away", () => {
  const why = (seen) => assessHealth(seenMachine("control-plane", { ...away, ...failing, ...seen })).why;
  expect([why(fresh), why({})]).toEqual([
    "its API server has not started yet",
    "the cluster's API does not answer: no",
  ]);
});
