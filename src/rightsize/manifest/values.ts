import { Failure, InputError, ignoreError } from "../../errors.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { type Assignment, editText, type ObjectChange, under } from "./edit.js";
import { isMap, type Path, setAt, valueAt, walkValues } from "./fields.js";
import { type Layer, type Release, type Rendering, renderRelease } from "./helm.js";
import { plainValues } from "./parse.js";
import { describeValue, diffValues, findMismatch, mayBeOrigin, type Origin, traceOrigins, valueFor } from "./proof.js";
import { CannotRender, type RenderOptions } from "./renderers.js";
import type { Placement, Source } from "./source.js";

export interface HelmEnvironment {
  /** For messages. */
  title: string;
  release: Release;
  locate(template?: string): ReturnType<Source["locate"]>;
  /** The values files of other environments, which go on top of this one's layers, and must render as before. */
  dependents?: Map<string, Layer>;
}

export async function releaseSource(environment: HelmEnvironment, options: RenderOptions): Promise<Source> {
  const rendering = await renderRelease(environment.release, options);
  return {
    name: environment.title,
    objects: rendering.objects,
    locate: (object) => environment.locate(rendering.templates.get(object)),
    place: (changes) => new ValuesEditor(environment, rendering, options).place(changes),
  };
}

/** Each chart has keys of its own. This finds the ones behind some rendered values, and sets them. */
class ValuesEditor {
  constructor(
    private readonly environment: HelmEnvironment,
    private readonly rendering: Rendering,
    private readonly options: RenderOptions,
  ) {}

  async place(changes: readonly ObjectChange[]): Promise<Placement[]> {
    const { title, release } = this.environment;
    const refuse = (cause: string) =>
      new Failure(`${title}: ${cause}. Nothing was written. Set it by hand, or size the others with --workload.`);
    const origins = await this.#trace(changes);
    const traced = changes.map((change) => {
      const slot = origins.get(change)?.slot;
      if (!slot) throw refuse(`no value of the chart sets ${describeValue(change.object, change.path)}`);
      return { change, path: slot.path, value: valueFor(slot, change) };
    });
    let mismatch: string | undefined;
    for (const assignments of [traced, [...traced.flatMap(restOfBlock), ...traced]]) {
      const { edited, placements } = await this.#assign(assignments);
      const after = await this.#render(edited);
      // Rendered last, so that a value which follows the clock differs here if it did above.
      const found = findMismatch(this.rendering.objects, changes, after, await this.#render(release));
      mismatch ??= found;
      if (found) continue;
      await this.#checkDependents(edited);
      return placements;
    }
    throw refuse(String(mismatch));
  }

  async #render(release: Release): Promise<KubeObject[]> {
    return (await renderRelease(release, this.options)).objects;
  }

  /** Finds the key behind each change: among the values that are set, then in `resources` maps, then in absent ones. */
  async #trace(changes: readonly ObjectChange[]): Promise<Map<ObjectChange, Origin<Assignment>>> {
    const parts = [...walkValues(this.rendering.values)];
    const holders = parts.filter(({ path, value }) => /resources$/i.test(String(path.at(-1))) && isMap(value ?? {}));
    const components = parts.filter(
      ({ path, value }) =>
        isMap(value) &&
        !value.resources &&
        (path.length === 0 || Object.keys(value).some((key) => componentKey.test(key))),
    );
    const amounts = new Map(
      changes.filter(isAmount).map(({ path, value }) => [path.slice(-2).join(), { path, value }]),
    );
    const within = (holder: Path) =>
      [...amounts.values()].map(({ path, value }) => ({ path: [...holder, ...path.slice(-2)], value }));
    const origins = new Map<ObjectChange, Origin<Assignment>>();
    for (const slots of [
      parts.filter(mayBeOrigin(changes)),
      holders.flatMap(({ path }) => within(path)),
      components.flatMap(({ path }) => within([...path, "resources"])),
    ]) {
      if (changes.every((change) => origins.get(change)?.exclusive)) break;
      const found = await traceOrigins(this.rendering.objects, changes, slots, (marked) => this.#renderWith(marked));
      for (const [change, origin] of found) if (!origins.get(change)?.exclusive) origins.set(change, origin);
    }
    return origins;
  }

  #renderWith(assignments: readonly Assignment[]): Promise<KubeObject[] | undefined> {
    const { release } = this.environment;
    const top = {};
    for (const assignment of assignments) this.#setIn(top, assignment);
    const names = new Set(assignments.map(({ path }) => parameterName(path)));
    const parameters = release.parameters.filter(({ name }) => !names.has(name));
    const layers = [...release.layers, { text: JSON.stringify(top) }];
    return this.#render({ ...release, layers, parameters }).catch(ignoreError(CannotRender));
  }

  /** Sets a value, and gives all that this took: Helm replaces a list whole, so a layer that lacks it needs a copy. */
  #setIn(values: unknown, assignment: Assignment): Assignment[] {
    const list = upToList(assignment.path);
    const needsList = list.length < assignment.path.length && !valueAt(values, list);
    const all = [...(needsList ? [{ path: list, value: valueAt(this.rendering.values, list) }] : []), assignment];
    for (const { path, value } of all) setAt(values, path, structuredClone(value));
    return all.map(({ path, value }) => ({ path, value }));
  }

  /** Changes a value in the layer that sets it. If other environments share that layer, adds it to a higher one. */
  async #assign(assignments: readonly Assignment[]): Promise<{ edited: Release; placements: Placement[] }> {
    const { title, release } = this.environment;
    const layers = await Promise.all(
      release.layers.map(async (layer) => {
        const values = plainValues(layer.text)[0] ?? {};
        const others = (await layer.sharedWith?.()) ?? [];
        return { layer, values, others, isEmpty: Object.keys(values).length === 0, added: [] as Assignment[] };
      }),
    );
    const readers = layers.flatMap(({ others }) => others);
    const parameters = release.parameters.map((parameter) => ({ ...parameter }));
    const placements: Placement[] = [];
    for (const assignment of assignments) {
      const parameter = parameters.findLast(({ name }) => name === parameterName(assignment.path));
      if (parameter?.save) {
        parameter.value = String(assignment.value);
        placements.push(parameter.save(parameter.value));
        continue;
      }
      const setter = layers.findLastIndex(({ values }) => valueAt(values, upToList(assignment.path)) !== undefined);
      const own = layers.slice(Math.max(0, setter)).filter(({ layer, others }) => layer.save && others.length === 0);
      const target = own.find((each) => each === layers[setter]) ?? own.findLast(({ isEmpty }) => !isEmpty) ?? own[0];
      if (!target) throw shared(title, readers);
      target.added.push(...this.#setIn(target.values, assignment));
    }
    const edited = layers.map(({ layer, added }) => {
      if (added.length > 0) placements.push(...(layer.save?.(added) ?? []));
      return { ...layer, text: editText(title, layer.text, under([0], added)) };
    });
    return { edited: { ...release, layers: edited, parameters }, placements };
  }

  async #checkDependents(edited: Release): Promise<void> {
    const { title, release, dependents = [] } = this.environment;
    const reached: string[] = [];
    for (const [name, layer] of dependents) {
      const render = (base: Release) =>
        this.#render({ ...base, layers: [...base.layers, layer] }).catch(ignoreError(CannotRender));
      const [before, after, again] = [await render(release), await render(edited), await render(release)];
      const isSame = before && after && again && !findMismatch(before, [], after, again);
      if (!isSame) reached.push(name);
    }
    if (reached.length > 0) throw shared(title, reached);
  }
}

/** The keys by which a map looks like the settings of one workload or container. */
const componentKey = /^(image|replicas|replicaCount|resources|resourcesPreset)$/;

function shared(title: string, others: string[]): InputError {
  return new InputError(
    `${title} is shared: an edit there would change ${others.join(", ")}. Nothing was written. Pass the values file or the release that was measured with -f.`,
  );
}

function isAmount({ path }: Assignment): boolean {
  return path.at(-3) === "resources";
}

/** Some charts drop their preset once a container has any `resources`. Then its other amounts must be written too. */
function restOfBlock({ change, path }: { change: ObjectChange; path: Path }): Assignment[] {
  if (!isAmount(change) || path.at(-2) !== change.path.at(-2)) return [];
  const present = diffValues(undefined, valueAt(change.object, change.path.slice(0, -2)));
  return present
    .map((part) => ({ path: [...path.slice(0, -2), ...part.path], value: part.after }))
    .filter((part) => part.path.length === path.length);
}

function upToList(path: Path): Path {
  const index = path.findIndex((key) => typeof key === "number");
  return index < 0 ? path : path.slice(0, index);
}

function parameterName(path: Path): string {
  return path
    .map((key) => (typeof key === "number" ? `[${key}]` : `.${key.replaceAll(".", "\\.")}`))
    .join("")
    .slice(1);
}
