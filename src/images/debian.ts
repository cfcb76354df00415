import { existsSync } from "node:fs";
import { chmod, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { z } from "zod";
import { Failure } from "../errors.js";
import { removeTree, withLock, writeAtomically } from "../host/files.js";
import { aptIndexTargets, installPackages } from "../host/packages.js";
import { requireRoot } from "../host/root.js";
import type { Progress } from "../host/steps.js";
import { imagesFolder, readRecord, step, type Tree, writeTree } from "./cache.js";
import { confined } from "./confine.js";
import { debianSuite } from "./versions.js";

export interface DebianRecipe {
  name: string;
  /** `essential` is an installed system. `extract` only unpacks: quicker, and the same bytes every time. */
  variant: "essential" | "extract";
  packages: string[];
  /** Paths to delete afterwards. */
  without?: string[];
  files?: Tree;
}

/** What every step of one build shares. */
export interface Build {
  /** When Debian's packages were last asked for afresh. A later date means new file systems. */
  packagesDate: string;
  progress: Progress;
}

export const debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg";

/** Manuals, and all that mmdebstrap copies from the host or leaves of its own work. */
const neverWanted = [
  ...["doc", "info", "lintian", "locale", "man"].map((folder) => `/usr/share/${folder}`),
  ...["/etc/apt", "/etc/hostname", "/etc/resolv.conf", "/var/cache/apt", "/var/lib/apt"],
];

/** The cached folder that holds a Debian file system. */
export function debianRoot(recipe: DebianRecipe, { packagesDate, progress }: Build): Promise<string> {
  return step(`debian/${recipe.name}`, [debianSuite, recipe, packagesDate, neverWanted], async (draft) => {
    requireRoot("build images");
    progress(`Building the ${recipe.name} file system from Debian ${debianSuite}`);
    await bootstrap(recipe, draft, progress);
    for (const path of [...neverWanted, ...(recipe.without ?? [])]) await removeTree(join(draft, path));
    await writeTree(draft, recipe.files ?? {});
    await chmod(draft, 0o755);
  });
}

export interface Installation extends Pick<DebianRecipe, "name" | "packages"> {
  variant: DebianRecipe["variant"] | "apt";
  suite?: string;
  /** Further options for mmdebstrap. */
  options?: string[];
}

/** Puts Debian's packages, from the host's own mirror, in the folder `root`. */
export async function bootstrap(installation: Installation, root: string, progress: Progress): Promise<void> {
  const { suite = debianSuite } = installation;
  await installPackages(["mmdebstrap", "debian-archive-keyring"], progress);
  const sources = debianSources(await aptIndexTargets(), suite);
  await mmdebstrap(installation, root, sources);
  if (sources.length > 0) return;
  const better = withSecurityUpdates(await readFile(join(root, "etc/apt/sources.list"), "utf8"), suite);
  if (!better) return;
  await removeTree(root);
  await mmdebstrap(installation, root, better);
}

async function mmdebstrap(installation: Installation, root: string, sources: string[]): Promise<void> {
  const { name, variant, packages, suite = debianSuite, options = [] } = installation;
  // The host's way to the mirror. It goes in a file, since a proxy's address can hold a password.
  const trees = ["http", "https", "Check-Date", "Check-Valid-Until"].map((tree) => `Acquire::${tree}`);
  const settings = `${root}.conf`;
  await writeFile(settings, (await execa("apt-config", ["dump", "--no-empty", ...trees])).stdout, { mode: 0o600 });
  const result = await confined("mmdebstrap", [
    "--mode=root",
    "--format=directory",
    `--variant=${variant}`,
    `--include=${packages.join(",")}`,
    `--keyring=${debianKeyring}`,
    `--aptopt=${settings}`,
    '--aptopt=Acquire::Retries "3"',
    // A step syncs once, when it is whole.
    "--dpkgopt=force-unsafe-io",
    ...options,
    suite,
    root,
    ...sources,
  ]);
  await removeTree(settings);
  if (!result.failed) return;
  const said = result.stderr.split("\n").slice(-15).join("\n");
  throw new Failure(
    `cannot build the ${name} file system: mmdebstrap said:\n${said}\n` +
      "Check the disk's free space, and that apt-get update works and has a source for Debian's security updates.",
  );
}

/**
 * Source lines for the Debian mirrors among apt's index targets (origin, label and address on each line).
 * A host that uses none, as on Ubuntu, gets no lines, and mmdebstrap then takes Debian's own.
 */
export function debianSources(indexTargets: string, suite: string = debianSuite): string[] {
  const main = debianMirror(indexTargets);
  return main ? sourceLines(suite, main, debianMirror(indexTargets, "Debian-Security")) : [];
}

export function debianMirror(indexTargets: string, wanted = "Debian"): string | undefined {
  const targets = indexTargets.split("\n").map((line) => line.split("\t"));
  return targets.find(
    ([origin, label, url]) => origin === "Debian" && label === wanted && url?.startsWith("http"),
  )?.[2];
}

/** Better source lines than those that mmdebstrap chose, which lack security updates for a suite that it does not know. */
export function withSecurityUpdates(sourcesList: string, suite: string): string[] | undefined {
  if (sourcesList.includes(` ${suite}-security `)) return undefined;
  const main = /https?:\/\/\S+/.exec(sourcesList)?.[0];
  if (!main)
    throw new Failure("cannot tell where Debian's security updates are. Add a Debian mirror to apt's sources.");
  return sourceLines(suite, main);
}

/** Mirrors keep security updates beside the main archive. If this one does not, the build fails rather than lack them. */
function sourceLines(suite: string, main: string, security = main.replace(/\/?$/, "-security/")): string[] {
  return [`deb ${main} ${suite} main`, `deb ${security} ${suite}-security main`];
}

const dateRecord = z.object({ formatVersion: z.literal(1), packagesDate: z.iso.datetime() });

/** The date of the newest packages. `refresh` moves it, once in a process, so that several versions share one fetch. */
export async function newestPackagesDate(refresh = false): Promise<string> {
  const path = imagesFolder("debian.json");
  const usable = async () => {
    if (!existsSync(path)) return undefined;
    const { packagesDate } = await readRecord(path, dateRecord);
    return refresh && Date.parse(packagesDate) < performance.timeOrigin ? undefined : packagesDate;
  };
  const renew = async () => {
    const packagesDate = new Date().toISOString();
    await writeAtomically(path, JSON.stringify({ formatVersion: 1, packagesDate }));
    return packagesDate;
  };
  return (await usable()) ?? withLock(`${path}.lock`, async () => (await usable()) ?? renew());
}
