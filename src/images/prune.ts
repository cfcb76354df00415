// Removes the parts of the image cache that nothing uses any more.
import { existsSync, readdirSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { lastUse, listFolder, readIfPresent, removeTree, withLockIfFree } from "../host/files.js";
import { parseDuration } from "../time.js";
import { imagesFolder } from "./cache.js";

/** What one step of a build made. */
export interface Part {
  folder: string;
  /** When a build last asked for it. */
  usedAt: number;
}

/** A step's folder ends with the hash of its inputs. What comes before that is the same for every edition of it. */
const hashed = /-[0-9a-f]{16}$/;
const [replacedForMs, unusedForMs] = [parseDuration("1d"), parseDuration("30d")];

/** Steps' folders and their drafts, which lie at the top of the cache or in one of its folders. */
function stepFolders(folder = imagesFolder(), depth = 2): string[] {
  const entries = existsSync(folder) ? readdirSync(folder, { withFileTypes: true }) : [];
  return entries
    .filter((entry) => entry.isDirectory())
    .flatMap(({ name }) => {
      if (hashed.test(name.replace(/\.draft$/, ""))) return [join(folder, name)];
      return depth > 1 ? stepFolders(join(folder, name), depth - 1) : [];
    });
}

export function listParts(): Part[] {
  const whole = stepFolders().filter((folder) => hashed.test(folder));
  return whole.map((folder) => ({ folder, usedAt: lastUse(folder) }));
}

/**
 * The parts that no record names, and that have gone unused for a day while another edition was used, or for a month
 * while the cache was. Ages are counted from other parts' use, so a cache that lay idle loses nothing. A record is
 * searched as text, so it protects its parts even if it is another release's, or damaged.
 */
export function unwantedParts(parts: Part[], records: string[]): Part[] {
  const stepOf = ({ folder }: Part) => folder.replace(hashed, "");
  const latest = (some: Part[]) => Math.max(...some.map(({ usedAt }) => usedAt));
  return parts.filter((part) => {
    if (records.some((text) => text.includes(basename(part.folder)))) return false;
    const editions = parts.filter((other) => stepOf(other) === stepOf(part));
    return latest(editions) - part.usedAt > replacedForMs || latest(parts) - part.usedAt > unusedForMs;
  });
}

/**
 * Removes unwanted parts and the drafts of builds that were killed, and returns the folders of those parts. The catalog's
 * images, which are what Providers offer, always stay. `otherRecords` gives the text of whatever else names parts.
 */
export async function pruneImages(otherRecords: () => string[]): Promise<string[]> {
  for (const draft of stepFolders().filter((folder) => folder.endsWith(".draft"))) {
    // A build that is under way may rest on any part, however long ago it asked for it.
    if (!(await withLockIfFree(draft.replace(/draft$/, "lock"), () => removeTree(draft)))) return [];
  }
  const parts = listParts();
  // The catalog is read first, since a new machine takes its layers from there.
  const catalog = listFolder(imagesFolder("catalog")).map((name) => readIfPresent(imagesFolder("catalog", name)) ?? "");
  const removed: string[] = [];
  for (const { folder, usedAt } of unwantedParts(parts, [...catalog, ...otherRecords()])) {
    await withLockIfFree(`${folder}.lock`, async () => {
      if (!existsSync(folder) || lastUse(folder) > usedAt) return;
      // A folder that has its name is taken to be whole, so it loses that first.
      await rename(folder, `${folder}.draft`);
      await removeTree(`${folder}.draft`);
      await rm(`${folder}.lock`);
      removed.push(folder);
    });
  }
  return removed;
}
