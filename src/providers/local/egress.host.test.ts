// The cloud's host is here a namespace of its own, whose whole outside world is one more namespace.
import { readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { prepareHost, TestCloud, type TestServer } from "../../../test/support/local-cloud.js";
import { packageRoot } from "../../host/paths.js";
import { waitFor } from "../../time.js";
import { addressPlan } from "./addresses.js";
import { readState } from "./state.js";

const [hostAddress, outsideAddress] = ["198.51.100.1", "198.51.100.2"];
const children = [];
let home: TestCloud;
let onHost: string[];
let machine: TestServer;

const run = ([program, ...args]) => execa(program, args);

function background([program, ...args]) {
  const child = execa(program, args, { reject: false });
  children.push(child);
  return child;
}

/** A web server in new namespaces. Returns its pid, and the words that put a command beside it. */
async function webHost(answer) {
  const serve = "http.createServer((_, r) => r.end(process.argv[1])).listen(80, () => console.log('up'))";
  const child = background(["unshare", "--net", "--mount", process.execPath, "--eval", serve, answer]);
  await child.iterable().next();
  expect(readlinkSync(`/proc/${child.pid}/ns/net`)).not.toBe(readlinkSync("/proc/self/ns/net"));
  return { pid: child.pid, enter: ["nsenter", `--target=${child.pid}`, "--net", "--mount"] };
}

/** The API listens on the loopback of the cloud's host, so the call is made from there. */
async function compute(method, request) {
  const script = `
    const [root, folder, method, request] = process.argv.slice(1);
    const { connectCloud } = await import(root + "/client.js");
    const { readEndpoint } = await import(root + "/endpoint.js");
    console.log(JSON.stringify(await connectCloud(readEndpoint(folder)).compute[method](JSON.parse(request))));`;
  const args = [join(packageRoot, "dist/providers/remote"), home.folder, method, JSON.stringify(request)];
  return JSON.parse(
    (await run([...onHost, process.execPath, "--input-type=module", "--eval", script, ...args])).stdout,
  );
}

const get = (host) => home.exec(machine, "curl", "--silent", "--max-time", "20", host);
const [cannotResolve, cannotConnect] = [6, 7];

beforeAll(async () => {
  home = new TestCloud(await prepareHost());
  const [host, outside] = await Promise.all([webHost("host"), webHost("outside")]);
  onHost = host.enter;
  await run([...onHost, "ip", "link", "add", "wan", "type", "veth", "peer", "name", "wan", "netns", `${outside.pid}`]);
  for (const [{ enter }, address] of [
    [host, hostAddress],
    [outside, outsideAddress],
  ]) {
    await run([...enter, "ip", "address", "add", `${address}/24`, "dev", "wan"]);
    for (const link of ["lo", "wan"]) await run([...enter, "ip", "link", "set", link, "up"]);
  }
  const dnsmasq = ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"];
  background([...outside.enter, ...dnsmasq, `--host-record=outside.test,${outsideAddress}`]);
  writeFileSync(join(home.parent, "resolv.conf"), `nameserver ${outsideAddress}\n`);
  await run([...onHost, "mount", "--bind", join(home.parent, "resolv.conf"), "/etc/resolv.conf"]);

  await home.start({ wrapper: onHost });
  const port = await compute("createPort", { name: "m", tags: {}, network: "back" });
  const request = { name: "m", tags: {}, portId: port.id, flavor: "tiny", image: home.image, userData: "" };
  machine = await compute("createServer", request);
  await home.booted(machine);
});

afterAll(async () => {
  await home?.purge();
  for (const child of children) child.kill();
  await Promise.all(children);
});

async function restart(...flags) {
  await home.kill();
  await home.start({ wrapper: onHost, flags });
}

test("with egress, a machine reaches the outside by name, but not its host or the metadata range", async () => {
  await restart("--egress");
  await waitFor("the outside to answer", async () => (await get("outside.test")).stdout === "outside");
  expect((await get(hostAddress)).exitCode).toBe(cannotConnect);
  const { stdout } = await run([...onHost, "nsenter", `--net=${home.layout.namespace}`, "nft", "list", "ruleset"]);
  expect(stdout).toMatch(/ip daddr 169\.254\.0\.0\/16 jump refuse[^}]*accept\s+}/);
});

test("without egress, outside names and addresses are refused and do not hang", async () => {
  await restart();
  expect((await get("outside.test")).exitCode).toBe(cannotResolve);
  for (let attempt = 0; attempt < 8; attempt++) expect((await get(outsideAddress)).exitCode).toBe(cannotConnect);
});

test("says what has taken its range, and does not start", async () => {
  await home.kill();
  const taken = addressPlan(readState(home.folder).octet).egress;
  await run([...onHost, "ip", "route", "add", taken, "dev", "wan"]);
  const { exitCode, stderr } = await home.spawn({ wrapper: onHost });
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining(`taken by this host's route to ${taken} on wan`)]);
});
