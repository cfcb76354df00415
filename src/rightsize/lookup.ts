import { groupBy } from "../group-by.js";
import type { Ref } from "../kube/objects/objects.js";

type Placed = Pick<Ref, "namespace">;

/** Indexes items by namespace, in their order. An item or a query that names no namespace matches any. */
export function byNamespace<T>(items: readonly T[], locate: (item: T) => Placed): (near: Placed) => readonly T[] {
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
export function byName<T>(items: readonly T[], locate: (item: T) => Ref): (near: Ref) => readonly T[] {
  const namesakes = groupBy(items, (item) => locate(item).name);
  const lookups = new Map([...namesakes].map(([name, group]) => [name, byNamespace(group, locate)]));
  return (near) => lookups.get(near.name)?.(near) ?? [];
}
