import { existsSync } from "node:fs";
import { readdir, readFile, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { extract } from "tar";
import { z } from "zod";
import { messageOf } from "../../errors.js";
import { getOrInsert } from "../../group-by.js";
import { MiB } from "../usage.js";
import { plainValues } from "./parse.js";
import { CannotRender, inScratchFolder, type RenderOptions, runHelm } from "./renderers.js";

/** Helm's own limit for an unpacked chart. */
const largestChart = 100 * MiB;

const referenceSchema = z.object({
  name: z.string(),
  version: z.coerce.string().nullish(),
  repository: z.string().nullish(),
});
const dependenciesSchema = z.object({
  dependencies: z.array(referenceSchema.extend({ condition: z.string().nullish() })).nullish(),
});
const metadataSchema = referenceSchema.extend({ type: z.string().nullish() });

export type ChartReference = z.infer<typeof referenceSchema>;

/** A chart's files by their paths within it, with its dependencies under `charts/`. */
export type ChartFiles = ReadonlyMap<string, Buffer>;

/** Finds charts: among those that the user gave, or else in their Helm repositories if fetching is allowed. */
export class Charts {
  /** The folders and archives that a release or another chart has asked for. */
  readonly used = new Set<string>();
  readonly #read = new Map<string, Promise<ChartFiles>>();

  constructor(
    private readonly given: readonly string[],
    private readonly options: RenderOptions,
  ) {}

  async metadata(path: string): Promise<z.infer<typeof metadataSchema>> {
    const metadata = metadataSchema.safeParse(yamlIn(await this.#files(path), "Chart.yaml"));
    if (!metadata.success) throw new CannotRender("its Chart.yaml gives no name.");
    return metadata.data;
  }

  /** A folder or an archive. */
  async local(path: string, parents: readonly string[] = []): Promise<ChartFiles> {
    if (parents.includes(path)) throw new CannotRender(`the chart in ${path} depends on itself.`);
    const files = new Map(await this.#files(path));
    const listed = (name: string) => dependenciesSchema.safeParse(yamlIn(files, name)).data?.dependencies ?? [];
    const locked = listed("Chart.lock");
    for (const dependency of [...listed("Chart.yaml"), ...listed("requirements.yaml")]) {
      const { name, repository } = dependency;
      const isVendored = (file: string) =>
        file.startsWith(`charts/${name}`) && /^(\/|-v?\d)/.test(file.slice(7 + name.length));
      if (!repository || [...files.keys()].some(isVendored)) continue;
      const folder = repository.startsWith("file://") && resolve(path, repository.slice("file://".length));
      if (folder) this.used.add(folder);
      const pinned = locked.find((each) => each.name === name) ?? dependency;
      const inner = folder
        ? await this.local(folder, [...parents, path])
        : await this.find(dependency, [...parents, path], pinned).catch((error) => {
            if (!(error instanceof CannotRender && dependency.condition)) throw error;
            return standIn(pinned, error.message);
          });
      for (const [file, bytes] of inner) files.set(join("charts", encodeURIComponent(name), file), bytes);
    }
    return files;
  }

  /** `locked` is what to pull, where the reference gives a range of versions. */
  async find(reference: ChartReference, parents: readonly string[] = [], locked = reference): Promise<ChartFiles> {
    const { name, version, repository } = reference;
    const isExact = /^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/.test(version ?? "");
    const bare = (text?: string | null) => text?.replace(/^v/, "");
    for (const path of this.given.filter((each) => !parents.includes(each))) {
      const metadata = await this.metadata(path).catch(() => undefined);
      if (metadata?.name !== name) continue;
      // Even with the wrong version, the chart was passed for this release, so it is not rendered on its own.
      this.used.add(path);
      if (!isExact || bare(metadata.version) === bare(version)) return this.local(path, parents);
    }
    const canPull = /^(https?|oci):\/\//.test(repository ?? "");
    if (canPull && this.options.fetch) return getOrInsert(this.#read, JSON.stringify(locked), () => this.#pull(locked));
    const title = version ? `${name} ${version}` : name;
    const fetching = canPull ? ", or --fetch to download it" : "";
    throw new CannotRender(`it needs the chart ${title}. Pass that chart's folder or archive with -f${fetching}.`);
  }

  #files(path: string): Promise<ChartFiles> {
    return getOrInsert(this.#read, path, () =>
      (existsSync(join(path, "Chart.yaml")) ? readFolder(path) : readArchive(path)).catch((error) => {
        throw new CannotRender(`cannot read the chart ${path}: ${messageOf(error)}.`);
      }),
    );
  }

  #pull({ name, version, repository }: ChartReference): Promise<ChartFiles> {
    const url = String(repository).replace(/\/$/, "");
    const where = url.startsWith("oci://") ? ["--", `${url}/${name}`] : [`--repo=${url}`, "--", name];
    return inScratchFolder([], async (scratch) => {
      await runHelm(scratch, ["pull", `--version=${version ?? ""}`, ...where], this.options);
      const [archive = ""] = await readdir(scratch);
      return readArchive(join(scratch, archive));
    });
  }
}

/** Helm wants every dependency, even one that its condition turns off. This one fails only if it is turned on. */
function standIn({ name, version }: ChartReference, why: string): ChartFiles {
  const numbers = /\d+(\.[\dx*]+){0,2}/.exec(version ?? "")?.[0].replace(/[x*]/g, "0") ?? "0";
  return new Map([
    ["Chart.yaml", Buffer.from(JSON.stringify({ apiVersion: "v2", name, version: numbers }))],
    ["templates/missing.yaml", Buffer.from(`{{ fail ${JSON.stringify(why)} }}`)],
  ]);
}

function yamlIn(files: ChartFiles, name: string): unknown {
  return plainValues(new TextDecoder().decode(files.get(name)))[0];
}

async function readFolder(folder: string): Promise<ChartFiles> {
  const files = new Map<string, Buffer>();
  const count = sizeCounter();
  const read = async (path: string) => {
    const stats = await stat(join(folder, path));
    if (stats.isFile() && count(stats.size)) files.set(path, await readFile(join(folder, path)));
    if (!stats.isDirectory()) return;
    for (const name of await readdir(join(folder, path))) {
      if (name !== ".git" && name !== "node_modules") await read(join(path, name));
    }
  };
  await read("");
  return files;
}

function readArchive(file: string): Promise<ChartFiles> {
  return inScratchFolder([], (scratch) => {
    const count = sizeCounter();
    extract({
      file,
      cwd: scratch,
      strip: 1,
      sync: true,
      strict: true,
      filter: (_, entry) => "type" in entry && entry.type === "File" && count(entry.size),
    });
    return readFolder(scratch);
  });
}

function sizeCounter(): (size: number) => true {
  let total = 0;
  return (size) => {
    total += size;
    if (total > largestChart) throw new Error(`it is larger than ${largestChart / MiB} MiB`);
    return true;
  };
}
