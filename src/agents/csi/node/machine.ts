// Runs the machine's own programs, in the machine's mount namespace. The pod therefore holds no mount, and can restart
// at any time.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { Failure } from "../../../errors.js";

/** Where the pod sees a path of the machine. */
export function onMachine(path: string): string {
  return join("/proc/1/root", path);
}

/** Runs a program, and fails unless it ends with one of the `expected` statuses. No secret belongs in `argv`. */
export async function run(argv: string[], expected = [0]): Promise<{ status: number; output: string }> {
  const child = spawn("chroot", [onMachine("/"), "nsenter", "--target=1", "--mount", "--net", "--", ...argv], {
    env: { PATH: "/usr/sbin:/usr/bin:/sbin:/bin", LC_ALL: "C" },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const [output, complaint, [status]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "exit"),
  ]);
  if (expected.includes(status)) return { status, output: output.trim() };
  throw new Failure(`${argv[0]} ended with status ${status}: ${`${complaint} ${output}`.trim().replace(/\s+/g, " ")}`);
}

/** The device that is mounted at one of the kubelet's paths. Those hold nothing that the kernel would escape. */
export async function deviceMountedAt(path: string): Promise<string | undefined> {
  const mounts = (await readFile("/proc/1/mounts", "utf8")).split("\n").map((line) => line.split(" "));
  return mounts.find(([, point]) => point === path)?.[0];
}

export async function unmount(path: string): Promise<void> {
  while (await deviceMountedAt(path)) await run(["umount", path]);
}

/** The kernel grows a mounted ext4 only for a process with CAP_SYS_RESOURCE, which a local machine may lack. */
export async function canGrowMounted(): Promise<boolean> {
  const effective = /^CapEff:\s*(\w+)/m.exec(await readFile("/proc/self/status", "utf8"))?.[1];
  return ((BigInt(`0x${effective}`) >> 24n) & 1n) === 1n;
}
