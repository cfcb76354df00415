import { isRecord, patchBetween } from "../objects/merge-patch.js";
import type { Kind, KubeObject } from "../objects/objects.js";
import type { Client } from "./client.js";
import { hasCode } from "./transport.js";

type Fields = Record<string, unknown>;

/**
 * The names of the fields that the last file set. Server-side apply cannot stand in for it: it forgets that a file set
 * a field as soon as another writer changes the field, and would then keep a scaled pool that the file has dropped.
 */
export const appliedFields = "sendan.dev/applied-fields.v1";
const appliedByKubectl = "kubectl.kubernetes.io/last-applied-configuration";

const serversOwn = [
  "uid",
  "resourceVersion",
  "generation",
  "creationTimestamp",
  "deletionTimestamp",
  "deletionGracePeriodSeconds",
  "managedFields",
  "finalizers",
];

/**
 * What `live` becomes under a file's `declared` object: what the file sets is set, what an earlier file set and this
 * one omits is removed, and what only others have set stays. A list has just the file's items.
 */
export function declaredOver<T extends KubeObject>(live: T | undefined, declared: T): T {
  const annotations = without(declared.metadata.annotations ?? {}, [appliedFields, appliedByKubectl]);
  const metadata = { labels: {}, ...without(declared.metadata, serversOwn), annotations };
  const wanted = { ...without(declared, ["status"]), metadata };
  const record = live?.metadata.annotations?.[appliedFields] ?? live?.metadata.annotations?.[appliedByKubectl];
  const merged = merge(live, earlierFields(record), wanted) as T;
  merged.metadata.annotations = { ...merged.metadata.annotations, [appliedFields]: JSON.stringify(namesIn(wanted)) };
  return merged;
}

/** Makes the server's object equal to `next`. Fails with 409 unless it is still `live`, which a dry run does not mind. */
export function write<T extends KubeObject>(
  client: Client,
  kind: Kind<T>,
  { live, next }: { live?: T; next: T },
  options: { dryRun?: boolean } = {},
): Promise<T> {
  if (!live) return client.create(kind, next, options);
  const patch: { metadata?: object } = patchBetween(live, next) ?? {};
  // A patch replaces whole lists, and would undo another writer's change to a different item.
  const resourceVersion = options.dryRun ? undefined : live.metadata.resourceVersion;
  return client.patch(kind, live.metadata, { ...patch, metadata: { ...patch.metadata, resourceVersion } }, options);
}

/** Runs a read and its write again for as long as another writer gets between the two. */
export async function retryOnConflict<T>(attempt: (isRetry: boolean) => Promise<T>, most = 20): Promise<T> {
  for (let count = 1; ; count++) {
    try {
      return await attempt(count > 1);
    } catch (error) {
      if (!hasCode(error, 409) || count === most) throw error;
    }
  }
}

/** Anyone may have edited the annotation. Without it nothing is removed. */
function earlierFields(record = "{}"): unknown {
  try {
    const fields = JSON.parse(record);
    return { ...without(fields, ["status"]), metadata: without(fields.metadata ?? {}, serversOwn) };
  } catch {
    return {};
  }
}

function merge(live: unknown, earlier: unknown, wanted: unknown): unknown {
  if (Array.isArray(wanted)) {
    const [had, named] = [byName(live), byName(earlier)];
    return wanted.map((item) => merge(had.get(item?.name), named.get(item?.name), item));
  }
  if (!isRecord(wanted)) return wanted;
  const [had, named] = [isRecord(live) ? live : {}, isRecord(earlier) ? earlier : {}];
  const set = Object.entries(wanted).map(([key, value]) => [key, merge(had[key], named[key], value)]);
  return { ...without(had, Object.keys(named)), ...Object.fromEntries(set) };
}

function byName(list: unknown): Map<unknown, unknown> {
  const named = Array.isArray(list) ? list.filter((item) => item?.name !== undefined) : [];
  return new Map(named.map((item) => [item.name, item]));
}

/** The value with its leaves blanked, so that no secret is copied. Lists keep their items' names. */
function namesIn(value: unknown): unknown {
  if (Array.isArray(value)) return [...byName(value)].map(([name, item]) => ({ ...(namesIn(item) as Fields), name }));
  return isRecord(value) ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, namesIn(item)])) : 0;
}

function without(fields: object, keys: string[]): Fields {
  const dropped = new Set(keys);
  return Object.fromEntries(Object.entries(fields).filter(([key]) => !dropped.has(key)));
}
