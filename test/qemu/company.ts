// A company's own server on the cloud's back network: tinyproxy, a registry that only the proxy reaches, and chrony.
import { mkdir, mkdtemp, readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { createAuthority, issue } from "../../src/bootstrap/pki.js";
import { removeTree } from "../../src/host/files.js";
import { dyingWithParent } from "../../src/host/processes.js";
import { acceptsConnections } from "../../src/host/sockets.js";
import { writeTree } from "../../src/images/cache.js";
import { debianRoot, newestPackagesDate } from "../../src/images/debian.js";
import { cachedArchive, containerImage, layerOfFiles } from "../../src/images/oci.js";
import { pushArchive } from "../../src/images/registry.js";
import { macAddress } from "../../src/ipv4.js";
import { ip } from "../../src/providers/local/commands.js";
import type { Layout } from "../../src/providers/local/layout.js";
import { waitFor } from "../../src/time.js";
import { startServerProcess } from "../support/server-process.js";

const day = 86_400_000;
const [proxyPort, pushPort, registryPort] = [3128, 5001, 5443];
const registryName = "registry.company.test";
export const registryHost = `${registryName}:${registryPort}`;

/** A web server that answers with its host name. */
export const privateImage = `${registryHost}/team/web:1`;

/** Each password has characters that mean something in a URL, a unit or TOML. */
export const proxyLogin = { username: "machines", password: "p%41$HOME/:x" };
export const registryLogin = { username: "puller", password: 'r"\\$%h: #]' };

const packages = ["base-files", "tinyproxy-bin", "docker-registry", "apache2-utils", "chrony", "busybox-static"];

async function settings(root: string) {
  const authority = await createAuthority("Company Root", day);
  const serving = { commonName: registryName, hosts: [registryName], usages: ["server" as const], lifetimeMs: day };
  const { cert, key } = await issue(authority, serving);
  const { username, password } = registryLogin;
  const hashed = await execa("chroot", [root, "htpasswd", "-niB", username], { input: password });
  const registry = (more) =>
    JSON.stringify({ version: "0.1", storage: { filesystem: { rootdirectory: "/store" } }, ...more });
  await writeTree(root, {
    "/etc/hosts": `127.0.0.1 ${registryName}\n`,
    "/etc/passwd": "root:x:0:0::/:/bin/false\n",
    "/company/registry.crt": cert,
    "/company/registry.key": key,
    "/company/htpasswd": hashed.stdout,
    "/company/push.json": registry({ http: { addr: `:${pushPort}` } }),
    "/company/pull.json": registry({
      http: {
        addr: `127.0.0.1:${registryPort}`,
        tls: { certificate: "/company/registry.crt", key: "/company/registry.key" },
      },
      auth: { htpasswd: { realm: "company", path: "/company/htpasswd" } },
    }),
    "/company/proxy.conf": `Port ${proxyPort}\nListen 0.0.0.0\nLogLevel Connect\nBasicAuth ${proxyLogin.username} ${proxyLogin.password}\n`,
    "/company/chrony.conf": "local stratum 1\nallow all\ncmdport 0\nbindcmdaddress /\npidfile /company/chrony.pid\n",
  });
  return authority.cert;
}

export async function startCompany(layout: Layout, address: string, router: string) {
  const build = { packagesDate: await newestPackagesDate(), progress: () => {} };
  const cached = await debianRoot({ name: "company", variant: "extract", packages }, build);
  const root = await mkdtemp(`${cached}.test-`);
  await execa("cp", ["--archive", "--link", "--no-target-directory", cached, root]);
  const authority = await settings(root);

  // The network lasts as long as the processes in it.
  const [program, ...args] = dyingWithParent(["unshare", "--net", "cat"]);
  const holder = execa(program, args, { reject: false, buffer: false });
  holder.stdin.write("\n");
  await new Promise((resolve) => holder.stdout.once("data", resolve));
  const inside = ["nsenter", `--net=/proc/${holder.pid}/ns/net`];
  const link = `c-${holder.pid}`;
  await ip(
    layout,
    `link add ${link} type veth peer name eth0 address ${macAddress(address)} netns ${holder.pid}`,
    `link set ${link} master back up`,
  );
  const up = [
    "link set lo up",
    "link set eth0 up",
    `address add ${address}/17 dev eth0`,
    `route add default via ${router}`,
  ];
  await execa(inside[0], [...inside.slice(1), "ip", "-batch", "-"], { input: `${up.join("\n")}\n` });

  const servers = [];
  async function serve(name: string, ...argv: string[]) {
    await mkdir(join(root, name));
    const neverSettingTheClock = ["setpriv", "--bounding-set=-sys_time"];
    servers.push(
      startServerProcess(
        dyingWithParent([...inside, ...neverSettingTheClock, "chroot", root, ...argv]),
        join(root, name),
      ),
    );
    return servers.at(-1).ended;
  }
  const listens = (port, signal) =>
    waitFor(`port ${port}`, () => acceptsConnections({ host: address, port }), { signal, timeoutMs: 120_000 });
  await serve("time", "chronyd", "-d", "-x", "-u", "root", "-f", "/company/chrony.conf");
  await serve("pull", "docker-registry", "serve", "/company/pull.json");
  await listens(proxyPort, await serve("proxy", "tinyproxy", "-d", "-c", "/company/proxy.conf"));
  await listens(pushPort, await serve("push", "docker-registry", "serve", "/company/push.json"));

  const layer = await layerOfFiles("busybox", { "/busybox": { program: join(cached, "usr/bin/busybox") } });
  const web = containerImage(`${registryHost}/web`, [layer], { Entrypoint: ["/busybox", "httpd", "-f", "-h", "/etc"] });
  const archive = await cachedArchive("company", [{ ...web, reference: `${registryHost}/web:1` }]);
  await pushArchive(archive, { url: `http://${address}:${pushPort}`, prefix: "team" });
  await servers.pop().stop();

  return {
    address,
    authority,
    /** Put before a command, runs it on this server. */
    inside,
    proxyUrl: `http://${address}:${proxyPort}`,
    logOf: (name: "proxy" | "pull") => readFile(join(root, name, "log"), "utf8"),
    async stop() {
      await Promise.all(servers.map((server) => server.stop()));
      holder.kill();
      await holder;
      await removeTree(root);
    },
  };
}
