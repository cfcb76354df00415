import { expect, test } from "vitest";
import { clusterWith, gist, now } from "../../../test/support/decisions.js";
import { nothingOwned } from "../clouds.js";
import { decide } from "./decide.js";

test.each([
  ["a healthy member is kept, and needs a person", [false, true], "BalancerFailed"],
  ["only unhealthy members is made again", [false, false], "delete-balancer"],
  ["no member is made again", [], "delete-balancer"],
])("a failed load balancer with %s", (_, health, outcome) => {
  const members = health.map((healthy) => ({ healthy }));
  const owned = {
    ...nothingOwned(),
    ports: [{ id: "port", address: "192.0.2.1", tags: {} }],
    balancers: [{ id: "it", portId: "port", state: "failed", members, listeners: [], allowedSources: [], tags: {} }],
  };
  const resource = { metadata: { name: "shop-ingress" }, spec: { role: "ingress", hostnames: [], listeners: [] } };
  const seen = {
    now,
    resource,
    cluster: clusterWith(),
    provider: { spec: {} },
    machines: [],
    callers: { machines: [] },
    owned,
  };
  expect(gist(decide(seen))).toContain(outcome);
});
