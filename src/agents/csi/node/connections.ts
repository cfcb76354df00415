// The record of what this node is logged in to. It is under /run, so it outlives the pod and ends with the mounts.
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm } from "node:fs/promises";
import { Failure } from "../../../errors.js";
import { writeAtomically } from "../../../host/files.js";
import type { Chap, Route } from "../driver.js";
import { onMachine } from "./machine.js";

export interface Connection extends Route {
  volumeId: string;
}

/** A way to reach a volume over iSCSI. While the backend is away, I/O waits for it. */
export interface Initiator {
  /** Logs in, and returns the path of the disk. */
  connect(connection: Connection, chap: Chap): Promise<string>;
  isConnected(connection: Connection): Promise<boolean>;
  mount(disk: string, path: string, options: string[]): Promise<void>;
  /** Makes the mounted device as large as the volume has become, then runs `grow`. */
  enlarge(connection: Connection, device: string, bytes: number, grow: () => Promise<unknown>): Promise<void>;
  /** Does not wait for the backend. Any I/O that is still waiting fails. */
  disconnect(connection: Connection): Promise<void>;
}

const home = "/run/sendan-csi";

/** A folder of the machine that only root can enter. */
export const connectionFolder = (volumeId: string): string => `${home}/${volumeId}`;
const connectionFile = (volumeId: string): string => onMachine(`${connectionFolder(volumeId)}/connection.json`);

export async function saveConnection(connection: Connection): Promise<void> {
  await mkdir(onMachine(connectionFolder(connection.volumeId)), { recursive: true, mode: 0o700 });
  await writeAtomically(connectionFile(connection.volumeId), JSON.stringify({ formatVersion: 1, ...connection }));
}

export async function loadConnection(volumeId: string): Promise<Connection | undefined> {
  if (!existsSync(connectionFile(volumeId))) return undefined;
  const { formatVersion, ...connection } = JSON.parse(await readFile(connectionFile(volumeId), "utf8"));
  if (formatVersion === 1) return connection;
  throw new Failure(`volume ${volumeId} was mounted by a newer driver. Upgrade the driver, or replace this machine.`);
}

export async function deleteConnection(volumeId: string): Promise<void> {
  await rm(onMachine(connectionFolder(volumeId)), { recursive: true, force: true });
}

export async function connectedVolumes(): Promise<string[]> {
  return existsSync(onMachine(home)) ? readdir(onMachine(home)) : [];
}
