// The stock host in QEMU. It reaches nothing, and is reached only by SSH from loopback.
import { join } from "node:path";
import { execa } from "execa";
import { typedPath } from "../../src/cli/output.js";
import { firstOfFreePorts } from "../../src/host/ports.js";
import { dyingWithParent } from "../../src/host/processes.js";
import { waitFor } from "../../src/time.js";
import type { Disk } from "./disk.js";

/** `folder` holds the SSH key, as `key`, and gets the console's log. */
export async function bootGuest(folder: string, { file, kernel, initrd }: Disk) {
  const port = await firstOfFreePorts(1, { from: 20_000, below: 30_000 });
  // Mitigations only cost time where the processor is emulated.
  const commandLine = "root=/dev/vda ro console=ttyS0 mitigations=off";
  const [program, ...args] = dyingWithParent([
    ...[
      "qemu-system-x86_64",
      "-accel",
      "tcg,thread=multi",
      "-smp",
      "2",
      "-m",
      "6144",
      "-nodefaults",
      "-display",
      "none",
    ],
    ...["-kernel", kernel, "-initrd", initrd, "-append", commandLine, "-serial", "file:console.log"],
    // A raw file keeps nothing in QEMU's memory, so killing QEMU loses just what a power cut would.
    ...["-drive", `file=${file},format=raw,if=virtio,cache=unsafe`, "-device", "virtio-rng-pci"],
    ...["-netdev", `user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:${port}-:22`],
    ...["-device", "virtio-net-pci,netdev=net,romfile="],
  ]);
  const qemu = execa(program, args, { cwd: folder, reject: false, stdin: "ignore" });
  const ended = new AbortController();
  const result = qemu.then(({ stderr }) => ended.abort(new Error(`QEMU ended: ${stderr}`)));

  const settings = [
    ...["BatchMode=yes", "IdentitiesOnly=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"],
    ...["LogLevel=ERROR", "ConnectTimeout=120"],
  ].flatMap((setting) => ["-o", setting]);
  const login = ["-F", "none", ...settings, "-i", join(folder, "key"), "-p", `${port}`, "root@127.0.0.1"];
  /** Each command is a login of its own, which ends with it. */
  const exec = (argv: string[], options = {}) =>
    execa("ssh", [...login, argv.map(typedPath).join(" ")], { input: "", cancelSignal: ended.signal, ...options });

  const guest = {
    exec,
    run: async (...argv: string[]) => (await exec(argv)).stdout,
    async cutPower() {
      qemu.kill("SIGKILL");
      await result;
    },
  };
  const patience = { timeoutMs: 20 * 60_000, intervalMs: 3000, signal: ended.signal };
  await waitFor("the guest's SSH", () => exec(["true"]), patience).catch(async (error) => {
    await guest.cutPower();
    throw new Error(`${error.message}\n${(await execa("tail", ["-n", "40", join(folder, "console.log")])).stdout}`);
  });
  return guest;
}

export type Guest = Awaited<ReturnType<typeof bootGuest>>;
