// The commands of a control-plane machine's units, with real socat and nftables, against the manager's own client.
import { once } from "node:events";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { clusterWith, machineOf, poolsOf } from "../../test/support/decisions.js";
import { type NetworkHost, startNetworkHost } from "../../test/support/network-host.js";
import { installPackages } from "../host/packages.js";
import { waitFor } from "../time.js";
import { getRoutes, setRoutes } from "../workload-cluster/kube/etcd-routes.js";
import { type EtcdRoutes, etcdRoutesFiles, routedEtcdServers, routesDigest } from "./etcd-routes.js";
import { clusterKeys, managerName } from "./keys.js";
import { issue } from "./pki.js";

const day = 86_400_000;
const [address, own] = ["192.0.2.100", "198.51.100.1"];
const [first, second, third] = [11, 12, 13].map((host) => `198.51.100.${host}`);
const keys = await clusterKeys(day);
const started: ReturnType<typeof execa>[] = [];
let [folder, files] = ["", {} as Record<string, string>];
let machine: NetworkHost;
let members: NetworkHost;

const moved = (text: string) => text.replace(/\/(etc\/kubernetes|var\/lib)\//g, `${folder}$&`);
const command = (unit: string): string[] =>
  JSON.parse(
    `[${moved(/ExecStart=(.*)\n\[Install/s.exec(files[`/etc/systemd/system/${unit}.service`])[1]).replaceAll("\\\n", ",")}]`,
  );
const applyRules = () => machine.run(...command("etcd-routes"));

/** The manager's sockets are opened in the machine's network. */
async function caller(commonName: string) {
  const { etcd } = keys.authorities;
  const pair = await issue(etcd, { commonName, usages: ["client"], lifetimeMs: day });
  return { credentials: { ...pair, ca: etcd.cert }, dial: machine.connect };
}

/** systemd's path unit would apply the rules when their file is closed. Here that is done until they are read back. */
async function send(routes: Omit<EtcdRoutes, "address">, as = managerName): Promise<boolean> {
  let taken: boolean;
  const sending = setRoutes(own, await caller(as), { address, ...routes }).then((outcome) => {
    taken = outcome;
  });
  await waitFor("an answer", () => applyRules().then(() => taken !== undefined));
  await sending;
  return taken;
}

const ask = async (socket: Socket) => {
  socket.write("who");
  return String(await once(socket, "data"));
};
const connectAll = () =>
  Promise.all(routedEtcdServers(address).map((url) => machine.connect(address, Number(new URL(url).port))));

beforeAll(async () => {
  await installPackages(["socat", "nftables"]);
  [folder, machine, members] = await Promise.all([
    mkdtemp(join(tmpdir(), "sendan-routes-")),
    startNetworkHost(),
    startNetworkHost(),
  ]);
  await machine.ip(
    `link add eth0 type veth peer name eth0 netns ${members.pid}`,
    `address add ${own}/24 dev eth0`,
    "link set eth0 up",
    "route add default dev eth0",
  );
  await members.ip("link set eth0 up", ...[first, second, third].map((at) => `address add ${at}/24 dev eth0`));
  const teller = (socket: Socket) => socket.on("error", () => {}).on("data", () => socket.write(socket.localAddress));
  await members.serve(createServer(teller), "0.0.0.0", 2379);

  const pool = poolsOf(clusterWith()).find(({ spec }) => spec.role === "control-plane");
  files = await etcdRoutesFiles({
    machine: machineOf(pool, 1, "starting"),
    address: own,
    keys,
    cluster: { etcdAddress: address },
  });
  for (const [path, content] of Object.entries(files).filter(([path]) => !path.includes("systemd"))) {
    await mkdir(dirname(moved(path)), { recursive: true });
    await writeFile(moved(path), content);
  }
  await applyRules();
  for (const unit of ["etcd-routes-set", "etcd-routes-get"])
    started.push(execa("nsenter", [...machine.enter, ...command(unit)], { reject: false }));
  await waitFor("the listeners", async () => (await machine.run("ss", "-Hltn")).split("\n").length === 2);
});

afterAll(async () => {
  for (const listener of started) listener.kill();
  await Promise.all([...started, machine?.stop(), members?.stop()]);
  await rm(folder, { recursive: true });
});

test("a new machine refuses its API server at once, and tells the manager that it has no route", async () => {
  await expect(connectAll()).rejects.toThrow(/ECONNREFUSED/);
  expect(await getRoutes(own, await caller(managerName))).toBe(routesDigest({ address, serving: [], draining: [] }));
});

test("each endpoint leads to another member, and one that drains keeps its connection until it is dropped", async () => {
  expect(await send({ serving: [first, second, third], draining: [] })).toBe(true);
  const held = await connectAll();
  expect(await Promise.all(held.map(ask))).toEqual([first, second, third]);

  await send({ serving: [second, third], draining: [first] });
  const fresh = await connectAll();
  expect(await Promise.all([...held, ...fresh].map(ask))).toEqual([first, second, third, second, third, second]);

  await send({ serving: [second, third], draining: [] });
  await expect(ask(held[0])).rejects.toThrow(/ECONNRESET/);
  expect(await Promise.all(held.slice(1).map(ask))).toEqual([second, third]);
  for (const socket of [...held, ...fresh]) socket.destroy();
});

test("the routes come back from the disk, and no other holder of an etcd certificate can read or set them", async () => {
  const routes = { serving: [third], draining: [] };
  await send(routes);
  expect(await send({ serving: [first], draining: [] }, "kube-apiserver")).toBe(false);
  expect(await getRoutes(own, await caller("kube-apiserver"))).not.toBe(routesDigest({ address, ...routes }));

  await machine.run("nft", "flush", "ruleset");
  expect(await getRoutes(own, await caller(managerName))).toBe("none");
  await applyRules();
  const sockets = await connectAll();
  expect(await Promise.all(sockets.map(ask))).toEqual([third, third, third]);
  for (const socket of sockets) socket.destroy();
});
