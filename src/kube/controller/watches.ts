// How a controller says what wakes it, besides a change to one of its own objects.
import type { Store } from "../client/store.js";
import { IndexedMap } from "../objects/indexed-map.js";
import { sameJson } from "../objects/merge-patch.js";
import { type Kind, type KubeObject, namespacedName, type Ref } from "../objects/objects.js";

/** The objects that need a pass, or their names. */
export type Targets = Ref | KubeObject | (Ref | KubeObject)[] | undefined;

/** Subscribes to one source of changes, and calls `wake` for each that matters. */
export type Watch = (store: Store, wake: (targets: Targets) => void) => void;

export interface WatchRule<T> {
  /** The objects of the kind that matter. Without it, all do. */
  only?(object: T): unknown;
  /** What must change in one. Without it, any change counts. Its creation and its removal always count. */
  fields?(object: T): unknown;
  wakes(object: T, change: { before?: T; gone: boolean }): Targets;
}

/** Watches the objects of a kind in the store. */
export function watch<T extends KubeObject>(kind: Kind<T>, { only, fields, wakes }: WatchRule<NoInfer<T>>): Watch {
  return (store, wake) =>
    store.onChange(kind, (object, change) => {
      const { before, gone } = change;
      if (only && !only(object)) return;
      if (!fields || gone || !before || !sameJson(fields(before), fields(object))) wake(wakes(object, change));
    });
}

/** As `fields`: only an object's creation and its removal count. */
export const existence = (): undefined => undefined;

/** As `fields`: a change of the spec counts. */
export const generation = ({ metadata }: KubeObject): unknown => metadata.generation;

export function startWatches(watches: Watch[] = [], store: Store, add: (key: string) => void): void {
  const wake = (targets: Targets = []): void => {
    for (const target of Array.isArray(targets) ? targets : [targets])
      add(namespacedName("metadata" in target ? target.metadata : target));
  };
  for (const start of watches) start(store, wake);
}

/**
 * Finds the objects of a kind by one of their values, without reading the others. Make it before the watches that use
 * it are started, so that it hears of each change first.
 */
export function indexBy<T extends KubeObject>(
  store: Store,
  kind: Kind<T>,
  indexed: (object: T) => string | undefined,
): (value: string | undefined) => T[] {
  const objects = new IndexedMap(indexed);
  for (const object of store.list(kind)) objects.set(namespacedName(object.metadata), object);
  store.onChange(kind, (object, { gone }) => objects.set(namespacedName(object.metadata), gone ? undefined : object));
  return (value) => (value === undefined ? [] : objects.having("", value));
}
