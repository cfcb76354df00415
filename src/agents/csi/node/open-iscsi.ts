// iSCSI by the kernel's initiator.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { writeAtomically } from "../../../host/files.js";
import { waitFor } from "../../../time.js";
import type { Chap } from "../driver.js";
import type { Connection, Initiator } from "./connections.js";
import { onMachine, run } from "./machine.js";

const sessions = onMachine("/sys/class/iscsi_session");
const nodeRecordsFolder = ({ target }: Connection): string => onMachine(`/var/lib/iscsi/nodes/${target}`);

export async function hasOpenIscsi(): Promise<boolean> {
  if (!existsSync(onMachine("/usr/sbin/iscsiadm"))) return false;
  return (await run(["modprobe", "iscsi_tcp"], [0, 1])).status === 0;
}

/** The record in open-iscsi's database. iscsiadm could write it too, but only with the secret on its command line. */
function nodeRecord({ portal, target, initiator }: Connection, { user, secret }: Chap): [name: string, text: string] {
  const [address, port] = portal.split(":");
  const settings = {
    "node.name": target,
    "node.startup": "manual",
    "node.conn[0].address": address,
    "node.conn[0].port": port,
    "iface.transport_name": "tcp",
    "iface.initiatorname": initiator,
    "node.session.auth.authmethod": "CHAP",
    "node.session.auth.username": user,
    "node.session.auth.password": secret,
    // I/O waits for as long as the backend is away. By default it would fail after two minutes.
    "node.session.timeo.replacement_timeout": -1,
  };
  const lines = Object.entries(settings).map(([key, value]) => `${key} = ${value}\n`);
  return [`${address},${port}`, lines.join("")];
}

const entries = (folder: string): string[] => (existsSync(folder) ? readdirSync(folder) : []);

/** Such as `session3`. */
function findSession({ target }: Connection): string | undefined {
  return entries(sessions).find((name) => readFileSync(join(sessions, name, "targetname"), "utf8").trim() === target);
}

function findDevice(connection: Connection): string | undefined {
  const session = join(sessions, findSession(connection) ?? "none", "device");
  const target = entries(session).find((name) => name.startsWith("target")) ?? "none";
  const [disk] = entries(join(session, target, `${target.slice("target".length)}:${connection.lun}`, "block"));
  return disk && existsSync(onMachine(`/dev/${disk}`)) ? `/dev/${disk}` : undefined;
}

export const openIscsi: Initiator = {
  async connect(connection, chap) {
    const [name, text] = nodeRecord(connection, chap);
    await writeAtomically(join(nodeRecordsFolder(connection), name), text, { mode: 0o600 });
    await run(["iscsiadm", "--mode=node", `--targetname=${connection.target}`, "--login"]);
    return waitFor(`the disk of ${connection.target}`, () => findDevice(connection), { timeoutMs: 30_000 });
  },

  isConnected: async (connection) => findSession(connection) !== undefined,

  async mount(disk, path, options) {
    await run(["mount", "--types=ext4", "--options", options.join(), disk, path]);
  },

  async enlarge(_, device, __, grow) {
    await writeFile(onMachine(`/sys/block/${basename(device)}/device/rescan`), "1");
    await grow();
  },

  async disconnect(connection) {
    const session = findSession(connection);
    if (session) await run(["iscsiadm", "--mode=session", `--sid=${session.slice("session".length)}`, "--logout"]);
    await rm(nodeRecordsFolder(connection), { recursive: true, force: true });
  },
};
