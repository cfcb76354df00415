import { readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { KubeObject } from "../../kube/objects/objects.js";
import type { Charts } from "./chart.js";
import type { Deployers } from "./deployers.js";
import { isMap } from "./fields.js";
import { describeSkipped, type ManifestFile } from "./file.js";
import { type Context, declaredReleases } from "./gitops.js";
import type { Layer } from "./helm.js";
import { objectTitle } from "./proof.js";
import { CannotRender, type RenderOptions } from "./renderers.js";
import { contains, type Repository } from "./repository.js";
import type { Source } from "./source.js";
import { releaseSource } from "./values.js";

export interface ReleaseOptions extends RenderOptions {
  /** For a chart that no HelmRelease or Application declares. */
  release?: string;
  namespace?: string;
}

const environmentName = /values|^(env|prod|stag|dev)/i;
const partOfChart = /^(values\.yaml$|(charts|templates|crds|ci|tests?|unittests|examples?|docs|files|hack)\/)/;

/** The releases of charts in a repository, and which of their values files belong to which. */
export class Releases {
  constructor(
    private readonly repository: Repository,
    private readonly charts: Charts,
    private readonly deployers: Deployers,
    private readonly options: ReleaseOptions,
  ) {}

  /** Those of a HelmRelease or an Application, which `parent` gave. */
  async declaredBy(object: KubeObject, parent: Source, context: Context): Promise<Source[]> {
    const sources: Source[] = [];
    for (const { chart, valuesFiles, ...declared } of declaredReleases(object, context)) {
      if (typeof chart === "string") this.charts.used.add(chart);
      const files = await (typeof chart === "string" ? this.charts.local(chart) : this.charts.find(chart));
      const fileLayers = valuesFiles.map(async (file, index) => {
        const layer = await this.#layer(file, 1);
        // The files before the last are the common ones, as the chart's defaults are.
        const isOwn = index === valuesFiles.length - 1 && file !== join(String(chart), "values.yaml");
        return isOwn ? layer : { text: layer.text };
      });
      const release = { ...declared, chart: files, layers: [...(await Promise.all(fileLayers)), ...declared.layers] };
      const title = `${objectTitle(object)} in ${parent.name}`;
      sources.push(await releaseSource({ title, release, locate: () => parent.locate(object) }, this.options));
    }
    return sources;
  }

  /** A chart as `helm install` takes it, with the values files that the user named. */
  async standalone(chart: string, valuesFiles: readonly string[]): Promise<Source | undefined> {
    const metadata = await this.charts.metadata(chart);
    if (metadata.type === "library") return undefined;
    const files = await this.charts.local(chart);
    const defaults = join(chart, "values.yaml");
    const given = valuesFiles.filter((file) => file !== defaults);
    const others = given.length > 0 ? [] : await this.#environmentFiles(chart, metadata.name);
    const name = (file: string) => this.repository.name(file);
    if (valuesFiles.length === 0 && others.length > 0) {
      const list = [defaults, ...others].map(name).join(", ");
      throw new CannotRender(
        `it has values for several environments: ${list}. Pass the one that was measured with -f.`,
      );
    }
    const layers = await Promise.all(given.map((file) => this.#layer(file, 1)));
    for (const layer of layers.slice(0, -1)) layer.save = undefined;
    if (given.length === 0) {
      if (!files.has("values.yaml") || chart.endsWith(".tgz")) layers.push({ text: "" });
      else layers.push({ ...(await this.#layer(defaults, 0)), isDefault: true });
    }
    const dependents = new Map<string, Layer>();
    for (const file of others) dependents.set(name(file), await this.#layer(file, 0));
    const { release = metadata.name, namespace } = this.options;
    return releaseSource(
      {
        title: name(given.at(-1) ?? (layers[0]?.isDefault ? defaults : chart)),
        release: { name: release, namespace, chart: files, layers, parameters: [] },
        locate: async (template = "") => ({ path: join(name(chart), template) }),
        dependents,
      },
      this.options,
    );
  }

  /** A values file, which is shared once more than `mostReaders` declared releases read it. */
  async #layer(file: string, mostReaders: number): Promise<Layer> {
    const { text, skipped, documents, template } = await this.repository.file(file);
    // A value may hold braces for the chart's `tpl`. Helm itself says if the file is not YAML.
    if (skipped[0] && !template) throw new CannotRender(describeSkipped(skipped[0]));
    if (documents.filter(isMap).length > 1)
      throw new CannotRender(`${this.repository.name(file)} holds several documents. Make them one.`);
    return {
      text,
      save: (assignments) => assignments.map(({ path, value }) => ({ file, path: [0, ...path], value })),
      sharedWith: async () => {
        const readers = await this.deployers.readingValues(file);
        return readers.length > mostReaders ? readers : [];
      },
    };
  }

  /** Values files that look like other environments' of a chart: beside its own, or elsewhere under its name. */
  async #environmentFiles(chart: string, name: string): Promise<string[]> {
    if (chart.endsWith(".tgz")) return [];
    const inside = (await readdir(chart, { recursive: true }))
      .filter((path) => /\.ya?ml$/.test(path) && environmentName.test(path) && !partOfChart.test(path))
      .map((path) => join(chart, path));
    const { files, charts } = await this.repository.around(chart);
    const mentions = (file: string) =>
      file
        .split(/[/.]/)
        .slice(-5)
        .some((part) => part.includes(name));
    const outside = files.filter(
      (file) =>
        /values/i.test(join(basename(dirname(file)), basename(file))) && (charts.length === 1 || mentions(file)),
    );
    const found: string[] = [];
    for (const file of [...inside.sort(), ...outside.filter((each) => !contains(chart, each))]) {
      if (isValuesFile(await this.repository.file(file))) found.push(file);
    }
    return found;
  }
}

export function isValuesFile({ objects, documents, skipped }: ManifestFile): boolean {
  return objects.size === 0 && skipped.length === 0 && documents.every((value) => isMap(value ?? {}));
}
