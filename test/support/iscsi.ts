// Real iSCSI initiators: libiscsi's tools, and qemu-io, which reconnects as a node's initiator does.
import { createInterface } from "node:readline";
import { execa } from "execa";
import { installPackages } from "../../src/host/packages.js";
import type { Attachment } from "../../src/providers/storage.js";
import { waitFor } from "../../src/time.js";

export function installInitiators() {
  return installPackages(["libiscsi-bin", "qemu-utils", "qemu-block-extra"]);
}

type Login = Omit<Attachment, "chap"> & Partial<Attachment>;

/** `enter` is a command, such as nsenter, that runs the initiator somewhere else. */
function run(enter: string[], argv: string[], options = {}) {
  const [program, ...args] = [...enter, ...argv];
  return execa(program, args, { reject: false, timeout: 120_000, killSignal: "SIGKILL", ...options });
}

/**
 * `accepted`, or the target's reason: `Target not found` for a name it does not admit, or `Authentication failure`. A
 * tgtd with no target at all gives none, which is `Hung up`.
 */
export async function logIn({ portal, target, lun, chap }: Login, initiator: string, enter: string[] = []) {
  const url = `iscsi://${chap ? `${chap.user}%${chap.secret}@` : ""}${portal}/${target}/${lun}`;
  const { failed, stderr } = await run(enter, ["iscsi-readcapacity16", "--initiator-name", initiator, url]);
  if (stderr.includes("Can not reconnect")) return "Hung up";
  return failed ? (/Status: ([^(]+)/.exec(stderr)?.[1] ?? stderr) : "accepted";
}

/**
 * Runs qemu-io's commands, such as `write -P 7 0 4k`, in one session, and flushes only when told to. The process
 * rejects if one of them fails.
 */
export function useDisk(
  { portal, target, lun, chap }: Attachment,
  initiator: string,
  commands: string[],
  enter: string[] = [],
) {
  const disk = `driver=iscsi,transport=tcp,portal=${portal},target=${target},lun=${lun},initiator-name=${initiator}`;
  const login = ["--object", `secret,id=chap,data=${chap.secret}`, "--image-opts"];
  const script = commands.flatMap((command) => ["--cmd", command]);
  const argv = [
    "qemu-io",
    "--cache",
    "writeback",
    ...script,
    ...login,
    `${disk},user=${chap.user},password-secret=chap`,
  ];
  return run(enter, ["stdbuf", "--output=L", ...argv], { reject: true });
}

const blocksPerRound = 16;

/** The `step`th write puts its round's number in a block. Each round goes from the disk's end to its start. */
function stepAt(step: number, diskBytes: number) {
  const offset = diskBytes - ((step % blocksPerRound) + 1) * (diskBytes / blocksPerRound);
  return { offset, pattern: (Math.floor(step / blocksPerRound) % 255) + 1 };
}

/** Writes all over a disk, each write once the last is acknowledged, until it is stopped. That fails if a write has. */
export function startOrderedWriter(attachment: Attachment, initiator: string, diskBytes: number, enter: string[] = []) {
  const session = useDisk(attachment, initiator, [], enter);
  const acknowledgedAt: number[] = [];
  const writeNext = () => {
    const { offset, pattern } = stepAt(acknowledgedAt.length, diskBytes);
    if (!session.stdin.writableEnded) session.stdin.write(`write -P ${pattern} ${offset} 4k\n`);
  };
  createInterface({ input: session.stdout }).on("line", (line) => {
    if (line.includes("failed")) session.kill();
    if (!line.includes("wrote ")) return;
    acknowledgedAt.push(Date.now());
    setTimeout(writeNext, 2);
  });
  writeNext();
  return {
    acknowledgedAt,
    async untilMore(count = 2 * blocksPerRound) {
      const wanted = acknowledgedAt.length + count;
      await Promise.race([session, waitFor("more writes", () => acknowledgedAt.length >= wanted)]);
    },
    stop() {
      session.stdin.end();
      return session;
    },
    /** Whether the disk is as it was between two of the writes, with all that had been acknowledged by `time`. */
    isCutAfter(time: number, disk: Buffer) {
      const isAfter = (count: number) =>
        Array.from({ length: blocksPerRound }, (_, back) => stepAt(count - 1 - back, diskBytes)).every(
          ({ offset, pattern }) => disk.subarray(offset, offset + 4096).equals(Buffer.alloc(4096, pattern)),
        );
      const least = acknowledgedAt.filter((at) => at < time).length;
      return Array.from({ length: acknowledgedAt.length + 2 - least }, (_, more) => least + more).some(isAfter);
    },
  };
}
