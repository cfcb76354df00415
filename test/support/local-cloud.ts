import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { execa } from "execa";
import { installPackages } from "../../src/host/packages.js";
import { packageRoot } from "../../src/host/paths.js";
import { buildMachineImage, listMachineImages } from "../../src/images/catalog.js";
import { supportedVersions } from "../../src/images/versions.js";
import type { Server } from "../../src/providers/drivers.js";
import * as local from "../../src/providers/local/index.js";
import { cloudLayout } from "../../src/providers/local/layout.js";
import { connectCloud } from "../../src/providers/remote/client.js";
import { readEndpoint } from "../../src/providers/remote/endpoint.js";
import { connectFaults } from "../../src/providers/remote/faults.js";
import { waitFor } from "../../src/time.js";

/** Installs what the local cloud needs, and returns the name of a machine image. */
export async function prepareHost() {
  await installPackages(local.hostPackages, console.error);
  const [built] = await listMachineImages();
  return (built ?? (await buildMachineImage({ version: supportedVersions.at(-1) }, console.error))).name;
}

export type TestServer = Server & { address: string };

export const cloudConfig = (document) => `#cloud-config\n${JSON.stringify(document)}\n`;

/** A local cloud in a folder of its own, driven as the manager drives it. */
export class TestCloud {
  // Characters that mean something in mount options and config files, and a length that no socket's path may have.
  parent = mkdtempSync(join(tmpdir(), "sendan-cloud-"));
  folder = join(this.parent, `a home, with: "odd" #names ${"x".repeat(80)}`);
  layout = cloudLayout(this.folder);
  daemon;
  cloud;
  faults;

  constructor(public image) {}

  spawn({ flags = [], wrapper = [] } = {}) {
    const main = join(packageRoot, "dist/providers/local/main.js");
    const [program, ...args] = [...wrapper, process.execPath, main, "--folder", this.folder, ...flags];
    return execa(program, args, { reject: false });
  }

  async start(options = {}) {
    this.daemon = this.spawn(options);
    const ready = new Promise((resolve) => {
      this.daemon.stderr.on("data", (chunk) => String(chunk).includes('"msg":"ready"') && resolve(undefined));
    });
    const ended = await Promise.race([ready, this.daemon]);
    if (ended) throw new Error(ended.stderr);
    this.cloud = connectCloud(readEndpoint(this.folder));
    this.faults = connectFaults(readEndpoint(this.folder));
    return this;
  }

  async kill(signal = "SIGKILL") {
    this.daemon?.kill(signal);
    await this.daemon;
  }

  async purge() {
    await this.kill();
    await local.purgeCloud(this.folder);
    rmSync(this.parent, { recursive: true, force: true });
  }

  async createServer(name, userData = "") {
    const port = await this.cloud.compute.createPort({ name, tags: {}, network: "back" });
    const request = { name, tags: {}, portId: port.id, flavor: "tiny", image: this.image, userData };
    return { ...(await this.cloud.compute.createServer(request)), address: port.address };
  }

  /** A server that has run the commands of its user data. */
  async boot(name, userData = "") {
    const server = await this.createServer(name, userData);
    await this.booted(server);
    return server;
  }

  async booted(server) {
    const done = async () => (await this.exec(server, "systemctl", "is-system-running")).stdout === "running";
    await waitFor(`${server.name} to boot`, done, { intervalMs: 250 });
  }

  async stateOf({ id }) {
    return (await this.cloud.compute.listServers({})).find((server) => server.id === id)?.state;
  }

  becomes(server, state) {
    return waitFor(`${server.name} to be ${state}`, async () => (await this.stateOf(server)) === state);
  }

  exec({ id }, ...argv) {
    const [program, ...args] = local.consoleCommand(this.folder, id, argv);
    return execa(program, args, { reject: false, stdin: "ignore" });
  }

  traces() {
    return tracesOf(this.layout);
  }
}

/** Everything on the host that bears a cloud's name, found without the product's help. */
export async function tracesOf({ name, run }) {
  const read = (path) => {
    try {
      return readFileSync(path, "utf8");
    } catch {
      return "";
    }
  };
  const processes = readdirSync("/proc")
    // A zombie has no command line. Reaping it is up to the host's process 1.
    .filter((pid) => Number(pid) && read(`/proc/${pid}/cmdline`))
    .map((pid) => `${read(`/proc/${pid}/cmdline`)} ${read(`/proc/${pid}/cgroup`)}`);
  const cgroups = await execa("find", ["/sys/fs/cgroup", "-name", `${name}*`, "-prune"], { reject: false });
  const links = await execa("ip", ["-oneline", "link"]);
  const lines = [read("/proc/self/mountinfo"), cgroups.stdout, links.stdout].flatMap((text) => text.split("\n"));
  return [...processes, ...lines, existsSync(run) ? run : ""].filter((line) => line.includes(name));
}

const service = (name, command) => ({
  path: `/etc/systemd/system/${name}.service`,
  content: `[Service]\nExecStart=${command}\n[Install]\nWantedBy=multi-user.target\n`,
});
const listen = "reuseaddr,fork,backlog=128";
const health = "OPEN:/etc/health,rdonly!!OPEN:/dev/null";
const greet = `"EXEC:cat /etc/hostname -"`;

/**
 * A load balancer's member. Ports 7000 and 7001 send the host name and then echo. Ports 8080 and 8443 (TLS) send
 * /etc/health, a copy of /etc/well or /etc/ill.
 */
export const memberData = cloudConfig({
  write_files: [
    { path: "/etc/health", content: "HTTP/1.0 200 OK\r\n\r\n" },
    { path: "/etc/well", content: "HTTP/1.0 200 OK\r\n\r\n" },
    { path: "/etc/ill", content: "HTTP/1.0 503 Unavailable\r\n\r\n" },
    service("echo", `socat TCP-LISTEN:7000,${listen} ${greet}`),
    service("proxied", `socat TCP-LISTEN:7001,${listen} ${greet}`),
    service("http", `socat TCP-LISTEN:8080,${listen} ${health}`),
    service("https", `socat OPENSSL-LISTEN:8443,${listen},cert=/etc/tls.crt,key=/etc/tls.key,verify=0 ${health}`),
  ],
  runcmd: [
    "openssl req -x509 -newkey ed25519 -nodes -subj /CN=member -keyout /etc/tls.key -out /etc/tls.crt".split(" "),
    ["systemctl", "enable", "--now", "echo", "proxied", "http", "https"],
  ],
});

/** A connection to a member. `greeting` and each answer are undefined once it is closed. */
export async function dial(host, port = 7000) {
  const socket = connect({ host, port });
  await once(socket, "connect");
  const reader = createInterface({ input: socket }).on("error", () => {});
  socket.on("error", () => {}).on("close", () => reader.close());
  const lines = reader[Symbol.asyncIterator]();
  const next = () =>
    lines.next().then(
      ({ value }) => value,
      () => undefined,
    );
  const say = (line) => {
    socket.write(`${line}\n`);
    return next();
  };
  return { greeting: await next(), next, say, close: () => socket.destroy() };
}

/** The name of the member that takes a new connection. */
export async function whoAnswers(host) {
  const connection = await dial(host);
  connection.close();
  return connection.greeting;
}
