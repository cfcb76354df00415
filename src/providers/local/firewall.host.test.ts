// The cloud's network and rules in namespaces, with plain namespaces for machines. Nothing here leaves them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { execa } from "execa";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type NetworkHost, startNetworkHost } from "../../../test/support/network-host.js";
import { installPackages } from "../../host/packages.js";
import { macAddress } from "../../ipv4.js";
import { waitFor } from "../../time.js";
import { addressPlan } from "./addresses.js";
import { Firewall } from "./firewall.js";
import { firewallRules } from "./firewall-rules.js";
import { addGroup, setPortGroups, setRules } from "./groups.js";
import { machineLink } from "./layout.js";
import { configureCloud, plugIn } from "./network.js";
import { emptyState } from "./state.js";

const state = emptyState(77);
const plan = addressPlan(state.octet);
const addresses = { db: "10.77.128.5", app: "10.77.128.6", stranger: "10.77.128.7", open: "10.77.128.8" };
const balancer = "10.77.0.5";
const tcp = (from, port) => ({ from, protocol: "tcp", ports: { first: port, last: port } });
const hosts: Record<string, NetworkHost> = {};
const groups: Record<string, string> = {};
let firewall: Firewall;
let layout;
let dbRules;

const echo = () => createServer((socket) => socket.on("error", () => {}).pipe(socket));

beforeAll(async () => {
  await installPackages(["nftables", "procps", "socat"]);
  for (const name of ["cloud", "host", ...Object.keys(addresses)]) hosts[name] = await startNetworkHost();
  const { cloud, host } = hosts;
  layout = { namespace: `/proc/${cloud.pid}/ns/net` };
  await cloud.ip(`link add front type veth peer name cloud netns ${host.pid}`);
  await configureCloud(layout, plan);
  await cloud.ip(`address add ${balancer}/32 dev front`);
  await host.ip(
    `address add ${plan.host}/17 dev cloud`,
    "link set cloud up",
    `route add ${plan.back} via ${plan.services}`,
  );

  for (const [id, address] of Object.entries(addresses)) {
    if (id !== "open") groups[id] = addGroup(state, { name: id, tags: {} }).id;
    state.ports.push({ id, name: id, address, groups: groups[id] ? [groups[id]] : [] });
    state.servers.push({ id, address });
    await plugIn(layout, machineLink(id), address, hosts[id].pid);
    await hosts[id].ip(
      `address add ${address}/17 dev eth0`,
      "link set eth0 up",
      `route add default via ${plan.router}`,
    );
  }
  for (const listener of Object.values(hosts)) {
    for (const port of [22, 3260, 5000, 7000, 7001, 7002]) await listener.serve(echo(), "0.0.0.0", port);
  }
  dbRules = [
    tcp({ group: groups.app }, 7000),
    tcp("balancers", 7001),
    tcp("manager", 7002),
    tcp("administrators", 22),
    { from: { group: groups.app }, protocol: "udp", ports: { first: 7000, last: 7009 } },
  ];
  setRules(state, groups.db, dbRules);
  state.balancers.push({ address: balancer, listeners: [{ port: 7000 }], allowedSources: [`${addresses.app}/32`] });
  firewall = new Firewall(layout, () => firewallRules(state));
  await firewall.apply();
});
afterAll(() => Promise.all(Object.values(hosts).map((host) => host.stop())));

/** `balancer` calls as HAProxy does: from the cloud's namespace, with the load balancer's address. */
async function reaches(from, to, port) {
  const address = { ...addresses, balancer, services: plan.services, router: plan.router, host: plan.host }[to];
  const [caller, bind] = from === "balancer" ? [hosts.cloud, `,bind=${balancer}`] : [hosts[from], ""];
  const outcome = await caller
    .run("socat", "/dev/null", `TCP:${address}:${port},connect-timeout=20${bind}`)
    .catch((e) => e);
  if (outcome instanceof Error) expect(outcome.stderr).toContain("Connection refused");
  return !(outcome instanceof Error);
}

// Every host listens on every one of these ports, so a refusal is the firewall's.
test.each([
  ["app", "db", 7000, true],
  ["app", "db", 7001, false],
  ["stranger", "db", 7000, false],
  ["open", "db", 7000, false],
  ["db", "app", 7000, false],
  ["balancer", "db", 7001, true],
  ["balancer", "db", 7000, false],
  ["host", "db", 7002, true],
  ["host", "db", 22, true],
  ["host", "db", 7000, false],
  ["app", "db", 22, false],
  ["stranger", "open", 7000, true],
  ["host", "open", 7000, true],
  ["app", "balancer", 7000, true],
  ["app", "balancer", 7001, false],
  ["stranger", "balancer", 7000, false],
  ["host", "balancer", 7000, false],
  ["app", "services", 5000, true],
  ["app", "services", 3260, true],
  ["app", "services", 7000, false],
  ["app", "router", 5000, false],
  ["app", "host", 7000, false],
  ["balancer", "host", 7000, true],
])("%s calling %s at port %i gets through: %s", async (from, to, port, expected) => {
  expect(await reaches(from, to, port)).toBe(expected);
});

test("a host that forwards nothing and takes no connection, as with Docker and ufw, stands in no machine's way", async () => {
  const chain = (hook, ...rules) =>
    `chain ${hook} { type filter hook ${hook} priority filter; policy drop; ${rules.join("; ")}; }`;
  const answers = "ct state established,related accept";
  await hosts.host.run(
    "nft",
    `table ip filter { ${chain("input", "iif lo accept", answers)}; ${chain("forward", answers)}; }`,
  );
  onTestFinished(() => hosts.host.run("nft", "delete table ip filter"));

  await expect(hosts.cloud.connect(plan.host, 7000, 300)).rejects.toThrow("no answer");
  const calls = [
    ["host", "db", 7002],
    ["host", "services", 5000],
    ["app", "db", 7000],
    ["app", "balancer", 7000],
    ["balancer", "db", 7001],
  ];
  for (const call of calls) expect(await reaches(...call), call.join(" ")).toBe(true);
});

/** Which of the datagrams come to `db`. The last is an honest one, and ends the wait for the others. */
async function arriving(...senders: ((send) => Promise<unknown>)[]) {
  const receiver = spawn("nsenter", [...hosts.db.enter, "socat", "-d", "-d", "-u", "UDP-RECV:7000", "-"]);
  const heard = { stdout: "", stderr: "" };
  for (const stream of Object.keys(heard)) receiver[stream].on("data", (chunk) => (heard[stream] += chunk));
  const send = (from, text, { to = addresses.db, options = "" } = {}) =>
    execa("nsenter", [...hosts[from].enter, "socat", "-u", "-", `UDP-DATAGRAM:${to}:7000${options}`], {
      input: `${text}\n`,
    });
  try {
    await waitFor("the receiver", () => heard.stderr.includes("starting data transfer"));
    for (const sender of senders) await sender(send);
    await send("app", "last");
    await waitFor("the last datagram", () => heard.stdout.endsWith("last\n"), { timeoutMs: 20_000 });
    return heard.stdout.split("\n").slice(0, -2);
  } finally {
    receiver.kill();
    await once(receiver, "exit");
  }
}

test("a machine cannot send as another, with or without that one's MAC", async () => {
  const { stranger } = hosts;
  const asApp = { options: `,bind=${addresses.app}` };
  const knowDb = `neighbour replace ${addresses.db} lladdr ${macAddress(addresses.db)} dev eth0`;
  await stranger.ip(`address add ${addresses.app}/32 dev lo`, knowDb);
  const senders = [
    (send) => send("app", "honest"),
    (send) => send("stranger", "own address"),
    (send) => send("stranger", "broadcast", { to: "10.77.255.255", options: ",broadcast" }),
    (send) => send("stranger", "app's address", asApp),
    async (send) => {
      await stranger.ip(`link set eth0 address ${macAddress(addresses.app)}`, knowDb);
      await send("stranger", "app's address and MAC", asApp);
      await stranger.ip(`link set eth0 address ${macAddress(addresses.stranger)}`, knowDb);
    },
  ];
  expect(await arriving(...senders)).toEqual(["honest"]);

  // The same datagrams do arrive without the rules.
  await hosts.cloud.run("nft", "flush", "ruleset");
  expect(await arriving(...senders)).toHaveLength(senders.length);
  await stranger.ip(`address delete ${addresses.app}/32 dev lo`);
  await new Firewall(layout, () => firewallRules(state)).apply();
});

test("a machine cannot answer ARP for another's address", async () => {
  const { stranger, open } = hosts;
  const unused = "10.77.128.99";
  const macSeen = async (address) => {
    await open.run("socat", "/dev/null", `TCP:${address}:9,connect-timeout=1`).catch(() => {});
    return JSON.parse(await open.run("ip", "-json", "neighbour", "show", address))[0]?.lladdr;
  };
  await stranger.ip(`address add ${unused}/32 dev eth0`);
  onTestFinished(() => stranger.ip(`address delete ${unused}/32 dev eth0`));
  expect(await macSeen(addresses.stranger)).toBe(macAddress(addresses.stranger));
  expect(await macSeen(unused)).toBeUndefined();

  // It does answer without the rules.
  await hosts.cloud.run("nft", "flush", "ruleset");
  onTestFinished(() => new Firewall(layout, () => firewallRules(state)).apply());
  await expect.poll(() => macSeen(unused), { timeout: 60_000 }).toBe(macAddress(addresses.stranger));
});

test("a change of rules or of a port's groups takes effect at once, and drops no open connection", async () => {
  const held = await hosts.app.connect(addresses.db, 7000);
  onTestFinished(() => void held.destroy());
  setRules(state, groups.db, [...dbRules, tcp({ range: `${addresses.open}/32` }, 7000)]);
  setPortGroups(state, "stranger", [groups.stranger, groups.app]);
  await firewall.apply();
  expect([await reaches("open", "db", 7000), await reaches("stranger", "db", 7000)]).toEqual([true, true]);
  setPortGroups(state, "stranger", [groups.stranger]);
  await firewall.apply();
  expect(await reaches("stranger", "db", 7000)).toBe(false);
  held.write("still here");
  expect(String(await once(held, "data"))).toBe("still here");
});
