// iSCSI without the kernel's initiator: qemu-storage-daemon logs in and serves the volume as a FUSE file, and a loop
// device makes that a disk.

import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { createConnection } from "node:net";
import { basename } from "node:path";
import { createInterface } from "node:readline";
import pLimit from "p-limit";
import { Failure, messageOf } from "../../../errors.js";
import { type Connection, connectionFolder, type Initiator } from "./connections.js";
import { onMachine, run } from "./machine.js";

/**
 * Where the daemon sees its connection's folder. The disk's path under it must not exist on the machine, or mount(8)
 * would use that file instead.
 */
const inside = "/mnt";

const unitName = ({ volumeId, grant }: Connection): string => `sendan-volume-${volumeId}-${grant}.service`;

/** The daemon is a unit of the machine, and so outlives the driver's pod. */
function unitProperties({ volumeId }: Connection): string[] {
  return [
    `Description=iSCSI connection to volume ${volumeId}`,
    "Type=forking",
    "TimeoutStartSec=30",
    // It caches nothing, and a graceful exit would wait for a backend that may never answer.
    "KillSignal=SIGKILL",
    "SuccessExitStatus=SIGKILL",
    // At shutdown it outlasts the pods and the _netdev mounts, and the network outlasts it.
    "Before=kubepods.slice remote-fs-pre.target",
    "Wants=remote-fs-pre.target",
    "After=network.target systemd-networkd.service",
    // If it were the last to hold a volume's mount, as it may be when a machine is killed, its exit would flush to
    // itself and hang for ever. So it sees none of them.
    "MountFlags=private",
    "InaccessiblePaths=/var/lib/kubelet -/run/containerd -/run/netns",
    `BindPaths=${connectionFolder(volumeId)}:${inside}`,
  ];
}

function daemonCommand({ volumeId, portal, target, lun, initiator }: Connection, user: string): string[] {
  const login = { transport: "tcp", portal, target, lun: Number(lun), "initiator-name": initiator, user };
  const disk = { "node-name": "disk" };
  const file = { mountpoint: `${inside}/${volumeId}`, writable: true, "allow-other": "off" };
  return [
    ...["qemu-storage-daemon", "--daemonize"],
    ...["--object", `secret,id=chap,file=${inside}/chap`],
    ...["--blockdev", JSON.stringify({ driver: "iscsi", ...disk, ...login, "password-secret": "chap" })],
    ...["--export", JSON.stringify({ type: "fuse", id: "file", ...disk, ...file })],
    ...["--chardev", `socket,id=qmp,path=${inside}/qmp,server=on,wait=off`, "--monitor", "chardev=qmp"],
  ];
}

async function daemonPid(connection: Connection): Promise<number> {
  return Number((await run(["systemctl", "show", "--property=MainPID", "--value", unitName(connection)])).output);
}

/** What QEMU itself said, without systemd's lines about it. */
async function lastLogLine(connection: Connection): Promise<string> {
  const match = `_SYSTEMD_UNIT=${unitName(connection)}`;
  return (await run(["journalctl", "--quiet", "--lines=1", "--output=cat", match])).output;
}

/** A local machine's /dev is a plain folder, which the kernel does not fill. */
async function makeNode(path: string, ...numbers: string[]): Promise<boolean> {
  const missing = !existsSync(onMachine(path));
  if (missing) await run(["mknod", "--mode=600", path, ...numbers]);
  return missing;
}

/** Loop devices are shared with the host and its other machines, so a machine has a node for one only while it needs it. */
async function withLoopNode(device: string, work: () => Promise<unknown>): Promise<void> {
  const numbers = await run(["cat", `/sys/block/${basename(device)}/dev`]);
  const made = await makeNode(device, "b", ...numbers.output.split(":"));
  try {
    await work();
  } finally {
    if (made) await rm(onMachine(device));
  }
}

/** Two volumes at once would pick the same free device, or make the same device node. */
const oneAtATime = pLimit(1);

/** Sends one command of the QEMU Machine Protocol. */
async function sendQmpCommand({ volumeId }: Connection, command: object): Promise<void> {
  const socket = createConnection(onMachine(`${connectionFolder(volumeId)}/qmp`));
  socket.write(`${JSON.stringify({ execute: "qmp_capabilities" })}\n${JSON.stringify({ ...command, id: 1 })}\n`);
  try {
    for await (const line of createInterface({ input: socket })) {
      const { id, error } = JSON.parse(line);
      if (error) throw new Failure(`qemu-storage-daemon said: ${error.desc}`);
      if (id === 1) return;
    }
    throw new Failure("qemu-storage-daemon ended before it answered");
  } finally {
    socket.destroy();
  }
}

export const userSpace: Initiator = {
  async connect(connection, { user, secret }) {
    const folder = onMachine(connectionFolder(connection.volumeId));
    await oneAtATime(async () => {
      await makeNode("/dev/fuse", "c", "10", "229");
      await makeNode("/dev/loop-control", "c", "10", "237");
    });
    await writeFile(`${folder}/${connection.volumeId}`, "");
    await writeFile(`${folder}/chap`, secret, { mode: 0o600 });
    const properties = unitProperties(connection).map((property) => `--property=${property}`);
    const options = [
      "--quiet",
      "--collect",
      "--expand-environment=no",
      `--unit=${unitName(connection)}`,
      ...properties,
    ];
    try {
      await run(["systemd-run", ...options, ...daemonCommand(connection, user)]);
    } catch (error) {
      throw new Failure(
        `cannot log in at ${connection.portal}: ${(await lastLogLine(connection)) || messageOf(error)}`,
      );
    } finally {
      await rm(`${folder}/chap`);
    }
    return `/proc/${await daemonPid(connection)}/root${inside}/${connection.volumeId}`;
  },

  isConnected: async (connection) => (await daemonPid(connection)) > 0,

  // mount(8) has the kernel free the loop device with the file system, so not even a killed machine leaves one behind.
  mount: (disk, path, options) =>
    oneAtATime(async () => {
      const [free = ""] = (await run(["losetup", "--find"])).output.split(" ");
      const all = ["loop", ...options].join();
      await withLoopNode(free, () => run(["mount", "--no-canonicalize", "--types=ext4", "--options", all, disk, path]));
    }),

  async enlarge(connection, device, size, grow) {
    await sendQmpCommand(connection, { execute: "block_resize", arguments: { "node-name": "disk", size } });
    // The kernel keeps a FUSE file's size for a second, unless it is told to ask.
    await run(["stat", "--cached=never", `/proc/${await daemonPid(connection)}/root${inside}/${connection.volumeId}`]);
    await withLoopNode(device, async () => {
      await run(["losetup", "--set-capacity", device]);
      await grow();
    });
  },

  async disconnect(connection) {
    const notLoaded = 5;
    await run(["systemctl", "stop", unitName(connection)], [0, notLoaded]);
  },
};
