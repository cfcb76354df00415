// What each file of this suite sets up in its own manager, and undoes afterwards.
import { mkdtemp, readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { systemNamespace } from "../../src/api/names.js";
import { removeTree } from "../../src/host/files.js";
import { installPackages } from "../../src/host/packages.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { Secrets } from "../../src/kube/objects/kinds.js";
import { eventually, manager, run } from "../support/e2e.js";

export const name = "virtual";
export const version = "1.33.4";
export const minutes = 60_000;

/** An emulated machine is slow, and must not be taken for a broken one. */
export const healing = { joinWithin: "30m", unhealthyAfter: "30m" };

export const undo: (() => Promise<unknown>)[] = [];

/** It holds the guests' disks and the SSH keys. */
let folder: string;

export async function prepareGuests() {
  await installPackages(["qemu-system-x86", "genisoimage", "openssh-client"]);
  const image = await run("image", "build", "--version", version, "--format", "qcow2");
  folder = await mkdtemp(join(tmpdir(), "sendan-guests-"));
  undo.push(() => removeTree(folder));
  return { folder, image, cloudsKey: (await keyPair("cloud")).trim() };
}

export async function undoAll() {
  const failures = [];
  for (const step of undo.reverse()) await step().catch((error) => failures.push(error));
  expect(failures).toEqual([]);
}

export async function keyPair(owner: string) {
  await execa("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(folder, owner)]);
  return readFile(join(folder, `${owner}.pub`), "utf8");
}

export async function create(kind, object) {
  await manager.create(kind, object);
  undo.push(async () => {
    await manager.delete(kind, object.metadata);
    await eventually(`${object.metadata.name} to go`, async () => !(await manager.get(kind, object.metadata)));
  });
}

export function untilReady(kind, ref) {
  const isReady = async () => {
    const { state, message } = currentCondition(await manager.get(kind, ref));
    if (state !== "ready") throw new Error(message);
    return true;
  };
  return eventually(`the ${kind.kind} to be ready`, isReady, 30 * minutes);
}

export async function secret(of: string, stringData: object) {
  await create(Secrets, { metadata: { namespace: systemNamespace, name: `${name}-${of}` }, stringData });
  return `${name}-${of}`;
}

/** Host keys are remembered by the machine's name, since a later machine may get the same address. */
export function sshTo(
  machine: { name: string; address: string },
  { key = "administrator", user = "root", options = [] } = {},
) {
  const always = ["BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none", "StrictHostKeyChecking=accept-new"];
  const known = [`HostKeyAlias=${machine.name}`, `UserKnownHostsFile=${join(folder, "known")}`];
  const all = [...options, ...always, ...known].map((option) => `-o${option}`);
  return ["ssh", "-F", "none", "-i", join(folder, key), ...all, `${user}@${machine.address}`];
}
