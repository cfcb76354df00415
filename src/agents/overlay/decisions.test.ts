import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { taints } from "../../api/names.js";
import { awaitedPeers, patienceMs } from "./joining.js";
import { membership, overlayMember } from "./members.js";
import { plan } from "./plan.js";

const podRange = "10.244.0.0/16";

const node = (name: string, host: number, subnet: number, { day = 1, ready = true, spec = {} } = {}) => ({
  metadata: { name, creationTimestamp: `2026-01-0${day}T00:00:00Z` },
  spec: { podCIDR: `10.244.${subnet}.0/24`, ...spec },
  status: {
    addresses: [{ type: "InternalIP", address: `192.0.2.${host}` }],
    conditions: [{ type: "Ready", status: ready ? "True" : "Unknown" }],
  },
});

describe("membership", () => {
  test.each([
    ["no range yet", { spec: {} }],
    ["a range outside the cluster's", { spec: { podCIDR: "192.0.2.0/24" } }],
    ["an IPv6 range", { spec: { podCIDR: "fd00::/64" } }],
    ["no address yet", { status: {} }],
    [
      "text for an address",
      { status: { addresses: [{ type: "InternalIP", address: "192.0.2.1\nlink delete eth0" }] } },
    ],
  ])("leaves out a Node with %s", (_, change) => {
    expect(overlayMember({ ...node("a", 1, 1), ...change }, podRange)).toBeUndefined();
  });

  test.each([
    ["address", node("old", 2, 3)],
    ["range", node("old", 3, 2)],
  ])("gives a reused %s to the newer Node", (_, old) => {
    const { peers } = membership([node("self", 1, 1), old, node("new", 2, 2, { day: 2 })], "self", podRange);
    expect(peers.map(({ name }) => name)).toEqual(["new"]);
  });

  test("no two members share an address, a range or a MAC, in whatever order Nodes are listed", () => {
    const small = fc.integer({ min: 1, max: 6 });
    const property = fc.property(fc.array(fc.tuple(small, small, small), { minLength: 1 }), (rows) => {
      const nodes = rows.map(([host, subnet, day], index) => node(`n${index}`, host, subnet, { day }));
      const { self, peers } = membership(nodes, "n0", podRange);
      for (const field of ["address", "range", "mac"]) {
        expect(new Set([self, ...peers].map((member) => member[field])).size).toBe(peers.length + 1);
      }
      expect(membership(nodes.toReversed(), "n0", podRange)).toEqual({ self, peers });
    });
    fc.assert(property, { seed: 1 });
  });
});

describe("a joining node", () => {
  const nodes = {
    a: node("a", 2, 2),
    b: node("b", 3, 3),
    unready: node("unready", 4, 4, { ready: false }),
    leaving: node("leaving", 5, 5, { spec: { taints: [{ key: taints.leaving, effect: "NoExecute" }] } }),
  };

  test.each([
    ["waits for nobody when it is the first", [], [], 0, []],
    ["does not wait for peers that are unready or leaving", ["unready", "leaving"], [], 0, []],
    ["waits for every Ready peer", ["a", "b"], ["a"], patienceMs - 1, ["b"]],
    ["goes on as soon as all have answered", ["a", "b"], ["a", "b"], 0, []],
    ["gives up on a silent peer once another has answered", ["a", "b"], ["a"], patienceMs, []],
    ["takes an unready peer's answer as proof of its own tunnel", ["a", "unready"], ["unready"], patienceMs, []],
    ["waits for ever if it reaches nobody", ["a", "b"], [], 1e9, ["a", "b"]],
  ])("%s", (_, present, answered, waitedMs, expected) => {
    const peers = present.map((name) => overlayMember(nodes[name], podRange));
    expect(awaitedPeers(peers, new Set(answered), waitedMs).map(({ name }) => name)).toEqual(expected);
  });
});

describe("the plan", () => {
  const overlay = (...peers) => ({
    ...membership([node("self", 1, 1), ...peers], "self", podRange),
    podRange,
    mtu: 1450,
  });
  const tables = {
    links: [
      {
        ifname: "overlay0",
        mtu: 1450,
        address: "02:53:0a:f4:01:00",
        flags: ["UP"],
        linkinfo: { info_data: { id: 1, port: 4789, local: "192.0.2.1" } },
        addr_info: [{ family: "inet", local: "10.244.1.0", prefixlen: 32 }],
      },
    ],
    routes: [
      { dst: "default", gateway: "192.0.2.254", dev: "eth0" },
      { dst: podRange, type: "unreachable" },
      { dst: "10.244.2.0/24", gateway: "10.244.2.0", dev: "overlay0" },
    ],
    neighbours: [
      { dst: "192.0.2.254", dev: "eth0", lladdr: "02:00:00:00:00:01", state: ["PERMANENT"] },
      { dst: "10.244.2.0", dev: "overlay0", lladdr: "02:53:0a:f4:02:00", state: ["PERMANENT"] },
    ],
    forwarding: [{ mac: "02:53:0a:f4:02:00", dst: "192.0.2.2" }],
  };

  test("is empty at rest", () => {
    expect(plan(overlay(node("peer", 2, 2)), tables)).toEqual({ ip: [], bridge: [] });
  });

  test("only repoints the tunnel when a range moves to another machine", () => {
    const bridge = ["fdb replace 02:53:0a:f4:02:00 dev overlay0 dst 192.0.2.9"];
    expect(plan(overlay(node("heir", 9, 2)), tables)).toEqual({ ip: [], bridge });
  });

  test("removes a departed peer's entries, and nobody else's", () => {
    expect(plan(overlay(), tables)).toEqual({
      ip: ["route delete 10.244.2.0/24 dev overlay0", "neighbour delete 10.244.2.0 dev overlay0"],
      bridge: ["fdb delete 02:53:0a:f4:02:00 dev overlay0 dst 192.0.2.2"],
    });
  });

  test("makes the device again, with its entries, when the node's address has changed", () => {
    const moved = { ...overlay(node("peer", 2, 2)), self: overlayMember(node("self", 7, 1), podRange) };
    const { ip, bridge } = plan(moved, tables);
    expect(ip.slice(0, 2)).toEqual(["link delete overlay0", expect.stringMatching(/^link add .* local 192.0.2.7 /)]);
    expect(ip.at(-1)).toMatch(/^route replace 10.244.2.0\/24/);
    expect(bridge).toHaveLength(1);
  });
});
