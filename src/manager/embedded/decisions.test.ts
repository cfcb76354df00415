import { expect, test } from "vitest";
import { isDue } from "./certificates.js";
import { homeAt, installationAt } from "./home.js";
import { outdatedServices } from "./prepare.js";
import { serviceNames } from "./services.js";
import { restartDelay } from "./supervise.js";

test.each([
  ["is new", 90, false],
  ["has just over a third of its life left", 31, false],
  ["has a third of its life left", 30, true],
  ["has expired", -1, true],
  ["outlasts the lifetime now asked for", 91, true],
])("whether a certificate that %s is due for renewal", (_, left, due) => {
  expect(isDue(1000 + left, 90, 1000)).toBe(due);
});

test("a service that keeps ending waits longer each time, up to ten seconds", () => {
  expect([0, 1, 2, 3, 7, 5000].map(restartDelay)).toEqual([0, 250, 500, 1000, 10_000, 10_000]);
});

const programs = {
  release: "1.0.0",
  node: "/node",
  sendan: "/sendan",
  cache: "/cache",
  etcd: "/etcd",
  kubernetes: "/k",
};
const ports = { api: 1, webhook: 2, etcd: 3, etcdPeer: 4 };
const installation = (changes) => installationAt(homeAt("/nowhere"), { ports, egress: false, programs, ...changes });

test.each([
  ["certificate lifetime", { certificateLifetimeMs: 1 }, ["supervisor"]],
  ["egress setting", { egress: true }, ["supervisor", "cloud"]],
  ["etcd", { programs: { ...programs, etcd: "/patched" } }, ["supervisor", "etcd"]],
  ["release of Sendan", { programs: { ...programs, release: "1.0.1" } }, serviceNames],
  ["build of the same release", { programs: { ...programs, code: "edited" } }, serviceNames],
])("a new %s restarts only what it concerns", (_, changes, restarted) => {
  expect(outdatedServices(installation({}), installation(changes))).toEqual(restarted);
});
