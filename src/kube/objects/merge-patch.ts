type Fields = Record<string, unknown>;

export function isRecord(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Whether two values are the same as JSON, in which a field that is `undefined` is no field. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((item, index) => sameJson(item, b[index]));
  if (!isRecord(a) || !isRecord(b)) return false;
  for (const key in a) if (!sameJson(a[key], b[key])) return false;
  for (const key in b) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false;
  return true;
}

/** The JSON merge patch that turns `before` into `after`, or nothing if they are the same as JSON. */
export function patchBetween(before: object, after: object): Fields | undefined {
  return sameJson(before, after) ? undefined : JSON.parse(JSON.stringify(difference({ ...before }, { ...after })));
}

function difference(before: Fields, after: Fields): Fields {
  const changed = Object.keys({ ...before, ...after }).filter((key) => !sameJson(before[key], after[key]));
  return Object.fromEntries(
    changed.map((key) => {
      const [from, to] = [before[key], after[key]];
      return [key, isRecord(from) && isRecord(to) ? difference(from, to) : (to ?? null)];
    }),
  );
}
