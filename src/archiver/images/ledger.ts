// What owners have loaded. It is kept beside the images, so that no restore of the manager can take it back.
import { join } from "node:path";
import { z } from "zod";
import { Failure } from "../../errors.js";
import { listFolder, readIfPresent, spareAdvice, writeWithSpare } from "../../host/files.js";
import type { Upload } from "../../images/archived-images.js";
import { digestOf } from "../../images/cache.js";
import { parseJson } from "../../json.js";

const schema = z.object({
  version: z.literal(1),
  /** The cluster's namespace. */
  tenant: z.string(),
  /** As `shortName` gives them. */
  names: z.array(z.string()),
  /** The bytes that each thing in the registry counts for. */
  sizes: z.record(z.string(), z.number()),
});
export type Loaded = z.output<typeof schema>;

/** What a tag, or a layer's place in one image's repository, counts for. Empty ones would otherwise have no bound. */
const entryBytes = 2 ** 20;

export function sizesOf(uploads: Upload[], clusterId: string): Loaded["sizes"] {
  const entries = uploads.flatMap(({ reference, blobs, top, children }) => {
    const manifests = [top, ...children].map(({ bytes }) => ({ digest: digestOf(bytes), size: bytes.length }));
    const repository = reference.replace(/@.*/, "").replace(/:[^/]*$/, "");
    const parts = [...blobs, ...manifests].flatMap(({ digest, size }) => [
      [digest, size],
      [`${clusterId} ${repository} ${digest}`, entryBytes],
    ]);
    return [[`${clusterId} ${reference}`, entryBytes], ...parts];
  });
  return Object.fromEntries(entries);
}

/** One file for each cluster, by its ID. */
export class Ledger {
  readonly #clusters = new Map<string, Loaded>();

  constructor(private readonly folder: string) {
    for (const name of listFolder(folder).filter((file) => /^[^.]+\.json$/.test(file))) {
      const file = join(folder, name);
      const { data } = schema.safeParse(parseJson(readIfPresent(file)));
      if (!data) throw new Failure(`${file} is damaged, or from another release. ${spareAdvice(file)}`);
      this.#clusters.set(name.replace(".json", ""), data);
    }
  }

  get(clusterId: string): Loaded | undefined {
    return this.#clusters.get(clusterId);
  }

  async set(clusterId: string, loaded: Loaded): Promise<void> {
    await writeWithSpare(join(this.folder, `${clusterId}.json`), JSON.stringify(loaded));
    this.#clusters.set(clusterId, loaded);
  }

  /** What the Tenant's images would take with these added. Those of its deleted clusters are still stored, and count. */
  bytesWith(tenant: string, added: Loaded["sizes"]): number {
    const own = [...this.#clusters.values()].filter((loaded) => loaded.tenant === tenant);
    const sizes = new Map([...own.map((loaded) => loaded.sizes), added].flatMap((some) => Object.entries(some)));
    return [...sizes.values()].reduce((sum, size) => sum + size, 0);
  }
}
