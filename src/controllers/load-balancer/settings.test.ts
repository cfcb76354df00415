import { expect, test } from "vitest";
import { findCallers } from "./settings.js";

const provider = (name: string, range: string) => ({ metadata: { name }, status: { apiCallers: [range] } });
const [east, west] = [provider("east", "192.0.2.1/32"), provider("west", "198.51.100.1/32")];
const shop = { metadata: { name: "shop", namespace: "web" }, spec: { provider: "west" } };
const worker = { spec: { role: "worker" } };
const store = {
  list: ({ kind }) => (kind === "Cluster" ? [shop] : [worker]),
  get: (_, { name }) => [east, west].find(({ metadata }) => metadata.name === name),
};
const callers = (allowedMachines) => findCallers(store, { spec: { role: "worker", allowedMachines } }, {}, east);

test("a hosted API takes its own nodes, although its host is on another Provider", () => {
  const ranges = ["192.0.2.1/32", "198.51.100.1/32"];
  expect(callers({ namespace: "web", cluster: "shop" })).toEqual({ machines: [worker], ranges });
});

test("an internal load balancer takes no machine of another Provider", () => {
  expect(callers({ namespace: "web" })).toEqual({ machines: [], ranges: [] });
});
