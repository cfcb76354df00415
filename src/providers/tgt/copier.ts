import pLimit from "p-limit";
import { KeyedMutex } from "../../concurrency.js";
import { hasCrashed, isFilterDisk, listFilters, startFilter, stopFilter } from "./copy-before-write.js";
import type { Disk, Image } from "./disk.js";
import type { Layout } from "./layout.js";
import { run } from "./programs.js";
import type { Targets } from "./targets.js";
import { Tgtd } from "./tgtd.js";

/** Each has three processes, and they all share one disk. */
const copiesAtOnce = 8;

/** Copies volumes and snapshots, each as it is at one instant, whoever is writing to it. */
export class Copier {
  readonly #limit = pLimit(copiesAtOnce);
  /** By volume ID, since a volume is served through one filter at a time. */
  readonly #turns = new KeyedMutex();
  /** The names of the filters that this daemon is using. */
  readonly #filters = new Set<string>();

  constructor(
    private readonly layout: Layout,
    private readonly disk: Disk,
    private readonly targets: Targets,
  ) {}

  /** Makes the copy's pending file, and returns a time by which every acknowledged write is in it. */
  async copy(source: Image, copy: Image): Promise<Date> {
    let instant = new Date();
    if (await this.disk.share(source, copy)) return instant;
    const fill = async () => {
      if (source.kind === "snapshot") return this.#limit(() => copyData(source.file, copy.pending));
      instant = await this.#turns.run(source.id, () => this.#limit(() => this.#copyWhileServed(source, copy)));
    };
    if (copy.kind === "snapshot") await this.disk.fillSparse(copy.pending, copy.bytes, fill);
    else await this.disk.allocate(copy.pending, copy.bytes, "new").then(fill);
    return instant;
  }

  /** Ends the filters that no copy uses, as after a crash, once no volume is served through them. */
  async stopIdleFilters(): Promise<void> {
    const idle = (await listFilters(this.layout)).filter((name) => !this.#filters.has(name));
    const served = idle.length > 0 ? await this.targets.servedFiles() : [];
    for (const name of idle) if (!served.some((file) => isFilterDisk(name, file))) await stopFilter(this.layout, name);
  }

  /**
   * tgtd cannot be rid of the commands that wait for a crashed filter, except by failing them. So it is ended before it
   * can answer, and initiators repeat them to the next.
   */
  async stopCrashedFilters(): Promise<void> {
    const { layout } = this;
    const crashed = (await listFilters(layout)).filter((name) => hasCrashed(layout, name));
    if (crashed.length > 0) await killWithFilters(layout, crashed);
  }

  /** The filter saves old data straight into the copy, where `copyData` writes the same bytes. */
  async #copyWhileServed(source: Image, copy: Image): Promise<Date> {
    this.#filters.add(copy.id);
    try {
      const filter = await startFilter(this.layout, copy.id, source.file, copy.pending);
      const instant = new Date();
      await this.targets.serveThrough(source.id, filter);
      await copyData(filter.view, copy.pending);
      return instant;
    } finally {
      await this.targets.serveThrough(source.id, undefined).finally(() => this.#filters.delete(copy.id));
      await this.stopIdleFilters();
    }
  }
}

/** tgtd gets its signal first, or it would answer a write with an error. It ends only once no filter holds it up. */
export async function killWithFilters(layout: Layout, names: string[]): Promise<void> {
  await Promise.all([new Tgtd(layout).kill(), ...names.map((name) => stopFilter(layout, name))]);
}

/** Leaves out zeros. It writes through, since a backlog of its writes would hold up those of the volumes. */
function copyData(from: string, to: string): Promise<void> {
  const options = ["-n", "--target-is-zero", "-f", "raw", "-O", "raw", "-t", "writethrough"];
  return run(["qemu-img", "convert", ...options, "--", from, to]);
}
