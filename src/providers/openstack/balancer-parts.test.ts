import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import type { BalancerSettings } from "../drivers.js";
import {
  type Change,
  memberFields,
  nextChange,
  type Parts,
  readMembers,
  readSettings,
  statusTellsAll,
} from "./balancer-parts.js";
import { ovnFields } from "./listener-fields.js";

const listener = fc.record({
  port: fc.constantFrom(80, 443, 6443),
  memberPort: fc.constantFrom(80, 81),
  proxyProtocol: fc.boolean(),
});
const settings = fc.record({
  listeners: fc
    .uniqueArray(listener, { minLength: 1, selector: ({ port }) => port })
    .map((all) => all.sort((a, b) => a.port - b.port)),
  allowedSources: fc.subarray(["0.0.0.0/0", "10.0.0.0/8"]),
  healthCheck: fc.record({
    protocol: fc.constantFrom("http", "https"),
    port: fc.constantFrom(1, 2),
    path: fc.constantFrom("/", "/a"),
  }),
  closeUnhealthy: fc.boolean(),
});

/** What Octavia's database holds after a change. */
function apply(parts: Parts, { method, path, json }: Change) {
  const [, kind, id] = path.split("/");
  const fields = Object.values(json ?? {})[0];
  const made = { id: crypto.randomUUID(), provisioning_status: "ACTIVE", ...fields };
  const all = [...parts.listeners, ...parts.pools, ...parts.pools.map(({ monitor }) => monitor)];
  const find = (wanted: string) => all.find((part) => part?.id === wanted);
  if (method === "PUT") Object.assign(find(id), fields);
  else if (method === "DELETE") {
    parts.listeners = parts.listeners.filter((one) => one.id !== id);
    parts.pools = parts.pools.filter((one) => one.id !== id);
    for (const pool of parts.pools) if (pool.monitor?.id === id) pool.monitor = undefined;
  } else if (kind === "listeners") parts.listeners.push(made);
  else if (kind === "healthmonitors") find(made.pool_id).monitor = made;
  else {
    parts.pools.push({ ...made, members: [] });
    find(made.listener_id).default_pool_id = made.id;
  }
}

function configure(parts: Parts, wanted: BalancerSettings, steps = 30, fields = undefined) {
  for (let left = steps; left > 0 && !isDeepStrictEqual(readSettings(parts), structuredClone(wanted)); left--) {
    apply(parts, nextChange("id", parts, wanted, [], fields));
  }
  return parts;
}

test("from any half-made state, settings read as wanted exactly when no change is left", () => {
  const property = fc.property(settings, settings, fc.nat(8), settings, (first, second, steps, third) => {
    const parts = configure(configure(configure({ listeners: [], pools: [] }, first), second, steps), third);
    expect(readSettings(parts)).toEqual(third);
    expect(nextChange("id", parts, third, [])).toBeUndefined();
  });
  fc.assert(property, { seed: 1 });
});

/** Two pools. Each text has a member's status in one of them, with `-` where the pool lacks it. */
function withMembers(...statuses: string[]) {
  const listeners = [80, 443].map((port) => ({ port, memberPort: port, proxyProtocol: false }));
  const healthCheck = { protocol: "http", port: 1, path: "/" } as const;
  const parts = configure(
    { listeners: [], pools: [] },
    { listeners, allowedSources: [], healthCheck, closeUnhealthy: false },
  );
  for (const [index, text] of statuses.entries()) {
    for (const [at, operating_status] of text.split(" ").entries()) {
      const [fields] = memberFields(parts.pools[at], [
        { name: `m${index}`, address: `10.0.0.${index}`, draining: false },
      ]);
      if (operating_status !== "-")
        parts.pools[at].members.push({ ...fields, id: "", provisioning_status: "ACTIVE", operating_status });
    }
  }
  return parts;
}

test("a member is healthy only if every pool has checked it, and one that a pool lacks has another name", () => {
  const members = readMembers(withMembers("ONLINE ONLINE", "ONLINE ERROR", "NO_MONITOR NO_MONITOR", "ONLINE -"));
  expect(members.map(({ name, healthy }) => `${name}: ${healthy}`)).toEqual([
    "m0: true",
    "m1: false",
    "m2: false",
    "m3 (in part): false",
  ]);
});

test.each([
  ["ONLINE", ["ONLINE ONLINE"], true],
  ["ONLINE", ["ONLINE ONLINE", "OFFLINE OFFLINE"], false],
  ["DEGRADED", ["ONLINE ONLINE", "ERROR ERROR"], false],
  ["ERROR", ["ERROR ERROR"], true],
  ["ERROR", ["ONLINE ERROR"], false],
])("members of a load balancer that is %s with %j may be cached: %s", (status, members, expected) => {
  expect(statusTellsAll(status, withMembers(...members))).toBe(expected);
});

const open = settings.map((one) => ({
  ...one,
  allowedSources: ["0.0.0.0/0"],
  listeners: one.listeners.map((listener) => ({ ...listener, proxyProtocol: false })),
}));
const onOvn = (wanted, parts = { listeners: [], pools: [] }, steps = 30) => configure(parts, wanted, steps, ovnFields);

test("OVN is asked only for what it has, and its settings too read as wanted exactly when no change is left", () => {
  const property = fc.property(open, fc.nat(8), open, (first, steps, second) => {
    const parts = onOvn(second, onOvn(first, undefined, steps));
    expect(readSettings(parts)).toEqual(second);
    expect(nextChange("id", parts, second, [], ovnFields)).toBeUndefined();
    for (const pool of parts.pools)
      expect(pool).toMatchObject({ protocol: "TCP", lb_algorithm: "SOURCE_IP_PORT", monitor: { type: "TCP" } });
    expect(JSON.stringify(parts)).not.toMatch(/allowed_cidrs|url_path/);
  });
  fc.assert(property, { seed: 1 });
});

test("OVN is never left open in place of a limit that it cannot keep", () => {
  const [wanted] = fc.sample(open, { seed: 1 });
  for (const allowedSources of [[], ["10.0.0.0/8"]])
    expect(() => onOvn({ ...wanted, allowedSources })).toThrow("neither limit its clients");
});

test("on OVN a member drains by being disabled, and has no port for checks", () => {
  const parts = onOvn(fc.sample(open, { seed: 1 })[0]);
  const wanted = [true, false].map((draining, index) => ({ name: `m${index}`, address: `10.0.0.${index}`, draining }));
  for (const pool of parts.pools) {
    const sent = memberFields(pool, wanted);
    expect(sent.map(({ admin_state_up, monitor_port }) => [admin_state_up, monitor_port])).toEqual([
      [false, undefined],
      [true, undefined],
    ]);
    pool.members = sent.map((one) => ({ ...one, operating_status: one.admin_state_up ? "ERROR" : "OFFLINE" }));
  }
  expect(readMembers(parts)).toEqual([
    { ...wanted[0], healthy: true },
    { ...wanted[1], healthy: false },
  ]);
});
