// Sendan on stock Debian 13, with systemd, cgroup v2, AppArmor, ufw and Docker. Each test builds on the one before.
import { mkdtemp, readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { removeTree } from "../../src/host/files.js";
import { installPackages } from "../../src/host/packages.js";
import { cacheFolder, packageRoot } from "../../src/host/paths.js";
import { kubernetesPrograms } from "../../src/host/programs.js";
import { waitFor } from "../../src/time.js";
import { joined, onFailurePrint } from "../support/failures.js";
import { checkout, type Disk, writeDisk } from "./disk.js";
import { bootGuest, type Guest } from "./guest.js";
import { filling, hostname, notes } from "./workloads.js";

const home = "/root/.local/state/sendan";
const kubeconfig = "/root/shop.kubeconfig";
const example = parse(await readFile(join(packageRoot, "examples/cluster.yaml"), "utf8"));
let folder: string;
let disk: Disk;
let guest: Guest;
let kubectlPath: string;
let ingress: string;

const sendan = (args: string[], options = {}) =>
  guest.exec(["env", `SENDAN_CACHE=${cacheFolder()}`, "node", `${checkout}/bin/sendan.js`, ...args], options);
const kubectl = (args: string[], options = {}) =>
  guest.exec([kubectlPath, "--kubeconfig", kubeconfig, ...args], options);
const lines = async (...argv: string[]) =>
  (await guest.exec(argv, { reject: false })).stdout.split("\n").filter(Boolean);

/** Each question costs the guest seconds of its processors, so it is asked seldom. */
const eventually = (what: string, probe) => waitFor(what, probe, { timeoutMs: 45 * 60_000, intervalMs: 20_000 });

const apply = (...items: object[]) =>
  eventually("the objects to be taken", () =>
    kubectl(["apply", "--validate=false", "-f", "-"], {
      input: JSON.stringify({ apiVersion: "v1", kind: "List", items }),
    }),
  );
const page = (path = "/") =>
  guest.run(
    "curl",
    "--silent",
    "--show-error",
    "--fail",
    "--max-time",
    "60",
    "--header",
    `Host: ${hostname}`,
    ingress + path,
  );
const untilServed = (note: string, path = "/") =>
  eventually(`the page to say ${note}`, async () => (await page(path)) === note);

const machineCgroups = () =>
  lines("find", "/sys/fs/cgroup", "-maxdepth", "4", "-type", "d", "-name", "sendan-????????-????????????");
const sendanUnits = (...options: string[]) =>
  lines("systemctl", "list-units", "--plain", "--no-legend", ...options, "sendan-*");
const kernelSettings = () =>
  lines("sysctl", "--ignore", "--values", "fs.inotify.max_user_instances", "net.bridge.bridge-nf-call-iptables");

beforeAll(async () => {
  await installPackages(["qemu-system-x86", "openssh-client", "e2fsprogs"]);
  folder = await mkdtemp(join(tmpdir(), "sendan-host-"));
  await execa("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(folder, "key")]);
  disk = await writeDisk(join(folder, "disk"), await readFile(join(folder, "key.pub"), "utf8"));
  kubectlPath = join(await kubernetesPrograms(example.spec.version), "kubectl");
  guest = await bootGuest(folder, disk);
  await guest.run("ufw", "allow", "22/tcp");
  await guest.run("ufw", "--force", "enable");
});

afterAll(async () => {
  await guest?.cutPower();
  if (folder) await removeTree(folder);
});

onFailurePrint(() => {
  const options = { reject: false, all: true, timeout: 180_000 };
  const logs = ["supervisor", "controllers", "cloud", "kube-apiserver"].map((name) => `${home}/logs/${name}.log`);
  const reports = [
    sendan(["describe", "shop"], options),
    kubectl(["get", "pods,events", "--all-namespaces"], options),
    guest.exec(["tail", "--lines=20", ...logs], options),
    guest.exec(["journalctl", "--boot", "--lines=40", "--grep=sendan|DENIED|oom"], options),
  ];
  return joined(reports.map(async (report) => (await report).all));
});

test("the host is a stock one", async () => {
  expect(await guest.run("cat", "/etc/debian_version")).toMatch(/^13\./);
  expect(await guest.run("stat", "--file-system", "--format=%T", "/sys/fs/cgroup")).toBe("cgroup2fs");
  expect(await kernelSettings()).toEqual(["128"]);
  expect(await guest.run("cat", "/sys/module/apparmor/parameters/enabled")).toBe("Y");
  expect(await guest.run("ufw", "status", "verbose")).toContain("deny (incoming)");
});

test("up readies the kernel, and leaves the manager to systemd", async () => {
  const { stderr } = await sendan(["up"]);
  expect(stderr).not.toMatch(/Building|Fetching|Installing|Unpacking/);
  expect(await kernelSettings()).toEqual(["1024", "0"]);
  expect(await sendanUnits("--state=active")).toEqual(
    expect.arrayContaining([expect.stringMatching(/\.scope /), expect.stringMatching(/\.service /)]),
  );
  expect((await sendan(["doctor"])).stdout).toMatch(/✓ reboot +sendan-manager-\w+\.service/);
});

test("the example cluster becomes Ready, in machines with their flavors' memory, outside the login's session", async () => {
  // Under emulation a healthy machine can be silent for minutes.
  const spec = { ...example.spec, healing: { joinWithin: "60m", unhealthyAfter: "60m" } };
  const { stdout, stderr } = await eventually("the cluster to be Ready", () =>
    sendan(["apply", "-f", "-", "--wait", "--timeout", "45m"], { input: JSON.stringify({ ...example, spec }) }),
  );
  expect(stderr).not.toMatch(/TLS|ECONN/);
  ingress = `http://${/ingress +(\S+)/.exec(stdout)[1]}`;

  const cgroups = await machineCgroups();
  expect(cgroups).toEqual(Array(4).fill(expect.stringContaining("/system.slice/")));
  const weights = await lines("cat", ...cgroups.map((cgroup) => `${cgroup}/cpu.weight`));
  expect(weights.sort()).toEqual(["100", "100", "400", "400"]);
  const limits = await lines("cat", ...cgroups.map((cgroup) => `${cgroup}/memory.max`));
  expect(limits.map((bytes) => bytes / 2 ** 30).sort()).toEqual([1, 1, 2, 2]);
});

test("nine such machines would have enough inotify instances", async () => {
  const open = await lines("find", "/proc", "-maxdepth", "3", "-path", "/proc/*/fd/*", "-lname", "anon_inode:inotify");
  expect(open.length).toBeGreaterThan(4);
  expect((open.length / 4) * 9).toBeLessThan(Number((await kernelSettings())[0]));
});

test("a pod is served through the ingress, and writes to a volume", async () => {
  const admin = await eventually("a kubeconfig", () => sendan(["kubeconfig", "shop", "--admin"]));
  await guest.exec(["tee", kubeconfig], { input: admin.stdout, stdout: "ignore" });
  await eventually("the image to load", () => sendan(["image", "load", disk.testArchive, "--cluster", "shop"]));
  await apply(...notes);
  await untilServed("empty");
  await untilServed("remembered", "/?remembered");
  expect(await guest.run("losetup", "--list", "--noheadings")).toContain("/dev/loop");
});

test("a pod is killed at its memory limit, and not below it", async () => {
  await apply(filling("modest", 16), filling("greedy", 200));
  const endOf = (name: string) =>
    eventually(`${name} to end`, async () => {
      const { status } = JSON.parse((await kubectl(["get", "pod", name, "--output=json"])).stdout);
      return status.containerStatuses?.[0].state.terminated;
    });
  expect(await endOf("modest")).toMatchObject({ exitCode: 0 });
  expect(await endOf("greedy")).toMatchObject({ exitCode: 137 });
  expect(await guest.run("dmesg")).toMatch(/Memory cgroup out of memory: Killed process \d+ \(dd\)/);
});

test("Docker's rules, and a reload of systemd, change nothing", async () => {
  await eventually("Docker to start", () => guest.exec(["systemctl", "start", "docker"]));
  expect(await guest.run("iptables", "--list-rules", "FORWARD")).toMatch(/-P FORWARD DROP.*DOCKER/s);
  await guest.run("systemctl", "daemon-reload");
  await untilServed("remembered");
  const [cgroup] = await machineCgroups();
  const controllers = (await guest.run("cat", `${cgroup}/cgroup.controllers`)).split(" ");
  expect(controllers).toEqual(expect.arrayContaining(["cpu", "cpuset", "memory", "pids"]));
});

// The page is not waited for. kubelet gives a CSI driver one second to answer, which a saturated emulator seldom meets.
test("after a power cut the manager and the same machines are back, and nobody has run a command", async () => {
  const before = await machineCgroups();
  await guest.cutPower();
  guest = await bootGuest(folder, disk);
  const claim = await eventually("the cluster's API", () => kubectl(["get", "pvc", "notes", "--no-headers"]));
  expect(claim.stdout).toMatch(/^notes +Bound /);
  expect((await machineCgroups()).sort()).toEqual(before.sort());
  expect(await kernelSettings()).toEqual(["1024", "0"]);
  expect((await eventually("the manager's API", () => sendan(["get", "clusters"]))).stdout).toContain("shop");
});

test("stopping the unit, as a shutdown does, stops the machines, and starting it brings them back", async () => {
  const [unit] = (await sendanUnits("--type=service"))[0].split(" ");
  await guest.run("systemctl", "stop", unit);
  expect(await machineCgroups()).toEqual([]);
  await guest.run("systemctl", "start", unit);
  await eventually("the machines", async () => (await machineCgroups()).length === 4);
});

test("down --purge leaves nothing", async () => {
  const traces = async () => ({
    processes: await lines("pgrep", "--list-full", "--full", "[s]tate/sendan|/run/[s]endan-|[k]ubelet|[t]gtd"),
    cgroups: await lines("find", "/sys/fs/cgroup", "-name", "sendan-*", "-prune"),
    units: await sendanUnits("--all"),
    files: await lines(
      "find",
      "/etc/systemd",
      "/run",
      "/var/lib",
      "/root/.local/state",
      "-maxdepth",
      "3",
      "-name",
      "sendan*",
      "-not",
      "-path",
      "/run/lock/*",
    ),
    mounts: (await lines("findmnt", "--list", "--output=TARGET")).filter((line) => line.includes("sendan")),
    links: (await lines("ip", "-oneline", "link")).filter((line) => line.includes("sendan")),
  });
  for (const [kind, found] of Object.entries(await traces())) expect(found, kind).not.toEqual([]);
  await sendan(["down", "--purge", "--yes"]);
  // systemd forgets a scope, and the kernel frees a loop device, a moment after their last process has ended.
  const left = async () => [
    ...Object.values(await traces()).flat(),
    ...(await lines("losetup", "--list", "--noheadings")),
  ];
  await expect.poll(left, { timeout: 5 * 60_000, interval: 5000 }).toEqual([]);
});
