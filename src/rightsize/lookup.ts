import { groupBy } from "../group-by.js";

interface Placed {
  namespace?: string;
}

/** Finds the items that may share a namespace with something, in their order, without a search through all of them. */
export type Lookup<T> = (near: Placed) => readonly T[];

/** What names no namespace could be applied to any. */
export function byNamespace<T>(items: readonly T[], locate: (item: T) => Placed): Lookup<T> {
  const anywhere: T[] = [];
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const { namespace } = locate(item);
    if (namespace && !groups.has(namespace)) groups.set(namespace, [...anywhere]);
    for (const group of namespace ? [groups.get(namespace)] : [anywhere, ...groups.values()]) group?.push(item);
  }
  return ({ namespace }) => (namespace ? (groups.get(namespace) ?? anywhere) : items);
}

/** As `byNamespace`, among the items of one name. */
export function byName<T>(
  items: readonly T[],
  locate: (item: T) => Placed & { name: string },
): (near: Placed & { name: string }) => readonly T[] {
  const namesakes = groupBy(items, (item) => locate(item).name);
  const lookups = new Map([...namesakes].map(([name, group]) => [name, byNamespace(group, locate)]));
  return (near) => lookups.get(near.name)?.(near) ?? [];
}
