import { ApiError } from "../../src/kube/client/transport.js";
import { isRecord, sameJson } from "../../src/kube/objects/merge-patch.js";
import {
  isDeleting,
  type Kind,
  type KubeObject,
  namespacedName,
  type Ref,
  timestamp,
} from "../../src/kube/objects/objects.js";

export type Watcher = (kind: Kind, object: KubeObject, gone: boolean) => void;

/** The manager's API server: generations, versions, preconditions, finalizers and the status subresource. */
export class MemoryApi {
  readonly watchers = new Set<Watcher>();
  version = 0;
  #objects = new Map<string, Map<string, KubeObject>>();

  constructor(readonly now: () => number) {}

  get<T extends KubeObject>(kind: Kind<T>, ref: Ref): T | undefined {
    return this.#of(kind).get(namespacedName(ref));
  }

  list<T extends KubeObject>(kind: Kind<T>): T[] {
    return [...this.#of(kind).values()];
  }

  create<T extends KubeObject>(kind: Kind<T>, object: T): T {
    if (this.get(kind, object.metadata)) throw new ApiError(409, `${object.metadata.name} already exists`);
    const given = { uid: `uid-${this.version}`, generation: 1, creationTimestamp: timestamp(this.now()) };
    const whole = { ...object, kind: kind.kind, metadata: { ...object.metadata, ...given }, status: undefined };
    return this.#store(kind, asJson(whole));
  }

  patch<T extends KubeObject>(kind: Kind<T>, ref: Ref, sent: object, subresource?: "status"): T {
    const before = this.get(kind, ref);
    if (!before) throw new ApiError(404, `${ref.name} not found`);
    const { status, ...rest } = asJson(sent);
    for (const field of ["uid", "resourceVersion"]) {
      const expected = rest.metadata?.[field] ?? before.metadata[field];
      if (expected !== before.metadata[field]) throw new ApiError(409, `${ref.name} has been modified`);
    }
    const after = merged(before, subresource ? { status } : rest);
    if (sameJson(after, before)) return before;
    const generation = before.metadata.generation + (sameJson(after.spec, before.spec) ? 0 : 1);
    return this.#store(kind, { ...after, metadata: { ...after.metadata, generation } });
  }

  /** Returns the object if a finalizer holds it. */
  delete<T extends KubeObject>(kind: Kind<T>, ref: Ref & { uid?: string }): T | undefined {
    const object = this.get(kind, ref);
    if (!object || isDeleting(object)) return object;
    const { uid, generation } = object.metadata;
    if ((ref.uid ?? uid) !== uid) throw new ApiError(409, `${ref.name} is another object now`);
    const metadata = { ...object.metadata, generation: generation + 1, deletionTimestamp: timestamp(this.now()) };
    this.#store(kind, { ...object, metadata });
    return this.get(kind, ref);
  }

  /** Returns the function that puts everything back as it is now. No manager may be running then. */
  backUp(): () => void {
    const copy = structuredClone(this.#objects);
    return () => {
      this.#objects = copy;
    };
  }

  #store<T extends KubeObject>(kind: Kind<T>, written: T): T {
    const object = { ...written, metadata: { ...written.metadata, resourceVersion: String(++this.version) } };
    const gone = isDeleting(object) && !object.metadata.finalizers?.length;
    if (gone) this.#of(kind).delete(namespacedName(object.metadata));
    else this.#of(kind).set(namespacedName(object.metadata), object);
    for (const watcher of this.watchers) watcher(kind, object, gone);
    return object;
  }

  #of<T extends KubeObject>({ plural }: Kind<T>): Map<string, T> {
    if (!this.#objects.has(plural)) this.#objects.set(plural, new Map());
    return this.#objects.get(plural) as Map<string, T>;
  }
}

const asJson = (value: object) => JSON.parse(JSON.stringify(value));

/** Applies a JSON merge patch, and changes neither argument. */
export function merged(target, patch) {
  if (!isRecord(patch)) return patch;
  const result = isRecord(target) ? { ...target } : {};
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = merged(result[key], value);
  }
  return result;
}
