// Which home has which 10.N.0.0/16. A claim is a symbolic link to the cloud's folder, and outlasts stops and reboots.
import { existsSync, readlinkSync } from "node:fs";
import { mkdir, rm, rmdir, symlink } from "node:fs/promises";
import { join } from "node:path";
import { Failure } from "../../errors.js";
import { listFolder, withLock } from "../../host/files.js";
import { overlaps } from "../../ipv4.js";
import { addressPlan, firstOctet, lastOctet } from "./addresses.js";
import { run } from "./commands.js";
import type { Layout } from "./layout.js";
import { emptyState, readState, Store, stateFile } from "./state.js";

const claims = "/var/lib/sendan-ranges";
const lock = "/run/lock/sendan-ranges.lock";

export interface Route {
  dst: string;
  dev?: string;
}

/** A VPN's 0.0.0.0/1 and the like stand for the default route, and say nothing of what is in use. */
const isSpecific = ({ dst }: Route) => dst !== "default" && Number(dst.split("/")[1] ?? 32) >= 8;

/** What keeps a cloud from using the range, if anything. */
export function obstacleTo(octet: number, routes: Route[], otherHomes: Map<number, string>): string | undefined {
  if (otherHomes.has(octet)) return `the cloud in ${otherHomes.get(octet)}`;
  const route = routes.filter(isSpecific).find(({ dst }) => overlaps(dst, addressPlan(octet).range));
  return route && `this host's route to ${route.dst}${route.dev ? ` on ${route.dev}` : ""}`;
}

function readClaims(): [octet: number, home: string][] {
  return listFolder(claims).map((name) => [Number(name), readlinkSync(join(claims, name))]);
}

/** The folder of every cloud that this host has, running or stopped. */
export function cloudFolders(): string[] {
  return readClaims().map(([, folder]) => folder);
}

function chooseOctet(kept: number | undefined, obstacle: (octet: number) => string | undefined): number {
  if (kept !== undefined) {
    if (!obstacle(kept)) return kept;
    throw new Failure(
      `this cloud's addresses, ${addressPlan(kept).range}, are now taken by ${obstacle(kept)}.\n` +
        "Remove that and start again, or delete this cloud and its machines with: sendan down --purge",
    );
  }
  const octets = Array.from({ length: lastOctet - firstOctet + 1 }, (_, index) => firstOctet + index);
  const free = octets.find((octet) => !obstacle(octet));
  if (free !== undefined) return free;
  throw new Failure(
    `the local cloud needs one /16 from 10.${firstOctet} to 10.${lastOctet}, and all are taken by:\n` +
      `${[...new Set(octets.map(obstacle))].join("\n")}\nRemove one of those, and start again.`,
  );
}

/** Opens the cloud's state, holding the range that it had before or, on the first start, a free one. */
export function claimRangeAndOpenStore({ folder, name }: Layout): Promise<Store> {
  return withLock(lock, async () => {
    const known = readState(folder);
    const routes = JSON.parse(await run(["ip", "-json", "-4", "route", "show", "table", "all"])) as Route[];
    const foreign = routes.filter(({ dev }) => dev !== name);
    const others = new Map(readClaims().filter(([, home]) => home !== folder && existsSync(stateFile(home))));
    const octet = chooseOctet(known?.octet, (candidate) => obstacleTo(candidate, foreign, others));
    await mkdir(claims, { recursive: true });
    await rm(join(claims, `${octet}`), { force: true });
    await symlink(folder, join(claims, `${octet}`));
    const store = new Store(folder, known ?? emptyState(octet));
    await store.save();
    return store;
  });
}

export function releaseRange({ folder }: Layout): Promise<void> {
  return withLock(lock, async () => {
    for (const [octet, home] of readClaims()) if (home === folder) await rm(join(claims, `${octet}`));
    if (existsSync(claims) && readClaims().length === 0) await rmdir(claims);
  });
}
