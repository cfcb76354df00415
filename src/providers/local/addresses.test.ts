import { expect, test } from "vitest";
import { overlaps } from "../../ipv4.js";
import { addressPlan, nextAddress, portAddresses } from "./addresses.js";
import { obstacleTo } from "./ranges.js";

test.each(["front", "back"])("a port on the %s network never gets one of the cloud's own addresses", (network) => {
  const plan = addressPlan(80);
  const own = [plan.services, plan.host, plan.router, plan.egress];
  const isWrong = (address) => !overlaps(address, plan[network]) || own.some((range) => overlaps(address, range));
  expect(own.filter(isWrong)).toEqual(own);
  expect(portAddresses(80, network)).not.toEqual([]);
  expect(portAddresses(80, network).filter(isWrong)).toEqual([]);
});

test.each([
  [[], undefined, "a"],
  [[], "a", "b"],
  [["b"], "a", "c"],
  [["a", "c"], "b", "b"],
  [["a", "b", "c"], "a", undefined],
])("with %j taken, the address after %s is %s", (taken, previous, next) => {
  expect(nextAddress(["a", "b", "c"], new Set(taken), previous)).toBe(next);
});

test.each([
  ["default", false],
  ["0.0.0.0/1", false],
  ["10.78.0.0/16", false],
  ["10.0.0.0/8", true],
  ["10.77.200.0/24", true],
  ["10.77.255.255", true],
])("whether a route to %s takes 10.77.0.0/16: %s", (dst, takes) => {
  expect(obstacleTo(77, [{ dst, dev: "tun0" }], new Map()) !== undefined).toBe(takes);
});
