/** `Map.groupBy`, which Node.js 20 lacks. */
export function groupBy<T, Key>(items: Iterable<T>, key: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) getOrInsert(groups, key(item), () => []).push(item);
  return groups;
}

/** `Map.prototype.getOrInsertComputed`, which Node.js 20 lacks. */
export function getOrInsert<Key, T>(map: Map<Key, T>, key: Key, make: () => NoInfer<T>): T {
  if (!map.has(key)) map.set(key, make());
  return map.get(key) as T;
}
