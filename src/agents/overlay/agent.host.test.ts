import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFailed, test } from "vitest";
import { type OverlayLab, type OverlayNode, seenAs, startOverlayLab } from "../../../test/support/overlay.js";
import { Nodes } from "../../kube/objects/kinds.js";
import { pause } from "../../time.js";
import { patienceMs } from "./joining.js";

let lab: OverlayLab;
let first: Machine;
let second: Machine;

type Machine = Awaited<ReturnType<typeof withPod>>;

async function withPod(node: OverlayNode) {
  await node.joined();
  return { ...node, pod: await node.addPod() };
}

const entriesOf = async ({ host }: Machine) =>
  [
    await host.run("ip", "route", "show", "dev", "overlay0"),
    await host.run("ip", "-4", "neighbour", "show", "dev", "overlay0"),
    await host.run("bridge", "fdb", "show", "dev", "overlay0"),
  ].flatMap((table) => table.split("\n").sort());

const eventually = <T>(read: () => T) => expect.poll(read, { timeout: 60_000, interval: 100 });

beforeAll(async () => {
  lab = await startOverlayLab();
  first = await withPod(await lab.startNode("first", "192.0.2.11", 0));
  second = await withPod(await lab.startNode("second", "192.0.2.12", 1));
});

afterAll(() => lab?.stop());

test("pods on different nodes reach each other under their own addresses", async () => {
  expect(await seenAs(first.pod, "10.244.1.2")).toBe("10.244.0.2");
  expect(await seenAs(second.pod, "10.244.0.2")).toBe("10.244.1.2");
  expect(await second.health()).toMatch(/^HTTP\/1.1 200/);
});

test("a node reaches a pod on another node", async () => {
  expect(await seenAs(first.host, "10.244.1.2")).toBe("10.244.0.0");
});

test("traffic that leaves the pod range has the node's address", async () => {
  expect(await seenAs(first.pod, "192.0.2.1")).toBe("192.0.2.11");
  expect(await seenAs(first.pod, "192.0.2.12")).toBe("192.0.2.11");
});

test("pods get an MTU that leaves room for the tunnel, and full packets pass", async () => {
  const [link] = JSON.parse(readFileSync(second.cniFile, "utf8")).plugins;
  expect(link).toMatchObject({ mtu: 1350, ipam: { ranges: [[{ subnet: "10.244.1.0/24" }]] } });
  const sent = "x".repeat(500_000);
  expect((await text((await first.pod.connect("10.244.1.2", 7)).end(sent))).length).toBe(sent.length);
});

test("a restart of the agent changes nothing in the kernel, and drops no packet", async () => {
  const retransmissions = () => first.pod.run("nstat", "--ignore", "--noupdate", "--zeros", "TcpExtTCPTimeouts");
  const [before, logged] = [await retransmissions(), first.agent.log().length];
  expect(before).toMatch(/TcpExtTCPTimeouts +\d+/);
  const socket = await first.pod.connect("10.244.1.2", 7);
  let talking = true;
  const talk = (async () => {
    for (; talking; await pause(5)) await Promise.all([once(socket, "data"), socket.write("x")]);
  })();
  expect(await first.agent.stop()).toBe(0);
  first.agent.start();
  await eventually(first.health).toMatch(/^HTTP\/1.1 200/);
  talking = false;
  await talk;
  socket.end();
  expect(await retransmissions()).toBe(before);
  expect(first.agent.log().slice(logged)).toMatch(/^\S+ the node is in the overlay\n$/);
});

test("after a reboot there is no CNI configuration until the filter is back", async () => {
  const runtimeSees = () => second.agent.inside("cat", "/etc/cni/net.d/10-sendan.conflist");
  await second.agent.stop();
  await second.host.run("nft", "flush ruleset");
  rmSync(second.cniFile);
  await expect(runtimeSees()).rejects.toThrow("No such file");
  second.agent.start();
  await eventually(runtimeSees).toContain("ptp");
  expect(await second.agent.inside("nft", "list ruleset")).toContain("chain guard-sources");
});

test.each([
  ["lost entries", ["route flush dev overlay0", "neighbour flush dev overlay0 nud all"]],
  ["a stray route", ["route add 10.244.99.0/24 dev overlay0"]],
  ["changed settings", ["link set overlay0 down address 02:00:00:00:00:01", "address add 10.9.9.9/32 dev overlay0"]],
  ["a deleted device", ["link delete overlay0"]],
])("repairs %s", async (_, damage) => {
  onTestFailed(() => console.error(first.agent.log()));
  const healthy = await entriesOf(first);
  expect(healthy).toContainEqual(expect.stringContaining("192.0.2.12"));
  await first.host.ip(...damage);
  // Any change among the Nodes brings the next pass forward.
  await lab.register("passing", "192.0.2.99", 9, false);
  await lab.api.client.delete(Nodes, { name: "passing" });
  await eventually(() => entriesOf(first)).toEqual(healthy);
  expect(await seenAs(first.pod, "10.244.1.2")).toBe("10.244.0.2");
});

test("a node that reaches nobody stays out, and joins once it does, though one Ready peer is dead", async () => {
  await lab.register("dead", "192.0.2.13", 2, true);
  const lonely = await lab.startNode("lonely", "192.0.2.14", 3, { plugged: false });
  await eventually(lonely.health).toMatch(/503.*waiting for an answer over the overlay from .*dead/s);
  // What is tested is that time alone, which gives up on a dead peer, does not let this node in.
  await pause(patienceMs + 1000);
  expect(existsSync(lonely.cniFile)).toBe(false);

  await lab.lan.ip("link set lonely up");
  expect(await seenAs((await withPod(lonely)).pod, "10.244.0.2")).toBe("10.244.3.2");
  await lonely.agent.stop();
  for (const name of ["dead", "lonely"]) await lab.api.client.delete(Nodes, { name });
});

test("follows a range to the node that has it next, also after the API was away", async () => {
  await lab.register("old", "192.0.2.15", 4, false);
  await eventually(() => entriesOf(first)).toContainEqual(expect.stringContaining("192.0.2.15"));
  first.agent.route.cut();
  await lab.api.client.delete(Nodes, { name: "old" });
  const heir = await lab.startNode("heir", "192.0.2.16", 4);
  expect(await seenAs(first.pod, "10.244.1.2")).toBe("10.244.0.2");
  expect(await first.health()).toMatch(/^HTTP\/1.1 200/);

  first.agent.route.mend();
  await withPod(heir);
  await eventually(() => seenAs(first.pod, "10.244.4.2")).toBe("10.244.0.2");
  expect((await entriesOf(first)).join()).not.toMatch(/192\.0\.2\.1[345]|10\.244\.[23]\./);
});
