import { createReadStream, existsSync } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { dirname, join, relative, sep } from "node:path";
import { Failure, InputError, messageOf } from "../../errors.js";
import { getOrInsert, groupBy } from "../../group-by.js";
import { readAtMost } from "../../host/files.js";
import { MiB } from "../usage.js";
import { editFile, type FileEdit } from "./edit.js";
import { valueAt } from "./fields.js";
import { type ManifestFile, parseManifest, type Skipped } from "./file.js";
import type { FileChange } from "./source.js";

const largestFile = 8 * MiB;
export const kustomizationNames = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/** What a folder holds, at any depth, by real paths. A chart's own files are not listed. */
export interface Listing {
  files: string[];
  kustomizations: string[];
  charts: string[];
  skipped: Skipped[];
}

/** The user's files, by their real paths. Each is read once, so every rendering and edit starts from the same text. */
export class Repository {
  readonly #names = new Map<string, string>();
  readonly #bytes = new Map<string, Promise<Buffer>>();
  readonly #files = new Map<string, Promise<ManifestFile>>();
  readonly #listings = new Map<string, Promise<Listing>>();

  /** The real path of one that the user gave, or that was found under it. Messages keep the user's spelling. */
  async resolve(path: string): Promise<string> {
    // A pipe, as in -f <(helm template .), has no real path.
    const real = await realpath(path).catch(() => path);
    if (!this.#names.has(real)) this.#names.set(real, path);
    return real;
  }

  name(real: string): string {
    return this.#names.get(real) ?? (contains(process.cwd(), real) ? relative(process.cwd(), real) || "." : real);
  }

  bytes(real: string): Promise<Buffer> {
    return getOrInsert(this.#bytes, real, async () => {
      const bytes = await readAtMost(createReadStream(real), largestFile);
      if (bytes) return bytes;
      throw new InputError(
        `${this.name(real)} is larger than ${largestFile / MiB} MiB, the most for a manifest. Split it.`,
      );
    });
  }

  file(real: string): Promise<ManifestFile> {
    return getOrInsert(this.#files, real, async () => {
      const path = this.name(real);
      const unread = (reason: string): ManifestFile => ({ ...parseManifest(path, ""), skipped: [{ path, reason }] });
      try {
        const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
        const text = decoder.decode(await this.bytes(real));
        // The parser takes a bare carriage return for a part of the line, so a comment would hide all that follows.
        if (!/\r(?![\r\n])/.test(text)) return parseManifest(path, text);
        return unread("it has lines that end in a bare carriage return. Save it with LF or CRLF line ends.");
      } catch (error) {
        const { code, syscall } = error as NodeJS.ErrnoException;
        if (syscall) return unread(`cannot read it: ${messageOf(error)}.`);
        if (code !== "ERR_ENCODING_INVALID_ENCODED_DATA") throw error;
        return unread("it is not UTF-8 text, so an edit could damage it. Save it as UTF-8.");
      }
    });
  }

  /** A look at the text, which spares parsing the many files that hold none of these kinds. */
  async mayHold(real: string, kinds: readonly string[]): Promise<boolean> {
    const bytes = this.#bytes.get(real) ?? readAtMost(createReadStream(real), largestFile);
    const text = String((await bytes.catch(() => "")) ?? "");
    return [...text.matchAll(/\bkind"?: *["']?(\w+)/g)].some(([, kind = ""]) => kinds.includes(kind));
  }

  /** The new text of each file that the changes touch. Nothing is written. */
  async edit(changes: readonly FileChange[]): Promise<Map<string, FileEdit>> {
    const edits = new Map<string, FileEdit>();
    for (const [real, group] of groupBy(changes, ({ file }) => file)) {
      const file = await this.file(real);
      if (file.documents.some((document) => valueAt(document, ["sops", "mac"]))) {
        throw new Failure(
          `${file.path} is encrypted with SOPS, and would not decrypt after an edit. Set it with sops.`,
        );
      }
      const edit = editFile(file, group);
      if (edit.after !== edit.before) edits.set(real, edit);
    }
    return edits;
  }

  /** A folder that the user gave. Links are followed, and each folder is listed once. */
  list(folder: string): Promise<Listing> {
    return walk(folder, Number.POSITIVE_INFINITY, (path) => this.resolve(path));
  }

  /** The whole repository around a folder, where other environments may build on its files. */
  around(folder: string): Promise<Listing> {
    const root = repositoryRoot(folder);
    const depth = gitRoot(root) ? Number.POSITIVE_INFINITY : isGeneral(root) ? 1 : 6;
    return getOrInsert(this.#listings, root, () => walk(root, depth));
  }
}

/** Without `follow`, links are passed over, and `root` must be a real path. */
async function walk(root: string, depth: number, follow?: (path: string) => Promise<string>): Promise<Listing> {
  const listing: Listing = { files: [], kustomizations: [], charts: [], skipped: [] };
  const seen = new Set<string>();
  const isManifest = (path: string) => /\.(ya?ml|json)$/i.test(path);
  const visit = async (path: string, left: number, isFolder: boolean) => {
    const real = follow ? await follow(path) : path;
    if (seen.has(real) || left < 0) return;
    seen.add(real);
    if (!isFolder) return void listing.files.push(real);
    const entries = await readdir(path, { withFileTypes: true });
    if (entries.some(({ name }) => name === "Chart.yaml")) return void listing.charts.push(real);
    if (entries.some(({ name }) => kustomizationNames.includes(name))) listing.kustomizations.push(real);
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
      const inner = join(path, entry.name);
      try {
        const kind = follow && entry.isSymbolicLink() ? await stat(inner) : entry;
        if (kind.isDirectory() || (kind.isFile() && isManifest(inner)))
          await visit(inner, left - 1, kind.isDirectory());
      } catch (error) {
        listing.skipped.push({ path: inner, reason: `cannot read it: ${messageOf(error)}.` });
      }
    }
  };
  await visit(root, depth, true).catch((error) => {
    if (follow) throw error;
  });
  return listing;
}

/** A folder and those above it, nearest first. */
export function ancestors(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...ancestors(dirname(folder))];
}

export function gitRoot(folder: string): string | undefined {
  return ancestors(folder).find((each) => existsSync(join(each, ".git")));
}

/** Outside Git, two levels up reaches from `apps/base/web` to its overlays. */
function repositoryRoot(folder: string): string {
  const nearby = ancestors(folder).slice(0, 3);
  return gitRoot(folder) ?? nearby.findLast((each) => !isGeneral(each)) ?? folder;
}

/** The home and temporary folders, and those above them, hold unrelated projects. */
function isGeneral(folder: string): boolean {
  return contains(folder, tmpdir()) || contains(folder, homedir());
}

export function isKustomization(folder: string): boolean {
  return kustomizationNames.some((name) => existsSync(join(folder, name)));
}

export function contains(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}
