import type { ObjectMeta } from "kubernetes-types/meta/v1.js";

/** Names one object of a known kind. */
export interface Ref {
  name: string;
  namespace?: string;
}

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: ObjectMeta & Ref;
}

/** An object that is written out in full, with whatever fields its kind has. */
export type AnyObject = KubeObject & Record<string, unknown>;

/** Where objects of type `T` live in the API. */
export interface Kind<T extends KubeObject = KubeObject> {
  apiVersion: string;
  kind: string;
  plural: string;
  namespaced: boolean;
  /** Never set: it only carries the type. */
  type?: T;
}

export type Labels = Record<string, string>;

export function namespacedName({ namespace, name }: Ref): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function refOf(key: string): Ref {
  const [first = "", second] = key.split("/");
  return second === undefined ? { name: first } : { namespace: first, name: second };
}

/** Who has set which fields by server-side apply, if anyone has. It tells their next apply what to remove. */
export function appliedFields({ metadata }: KubeObject): ObjectMeta["managedFields"] {
  const entries = metadata.managedFields?.filter(({ operation }) => operation === "Apply");
  return entries?.length ? entries : undefined;
}

export function hasLabels(object: KubeObject, labels: Labels): boolean {
  for (const key in labels) if (object.metadata.labels?.[key] !== labels[key]) return false;
  return true;
}

/** A server stamps a copy with the time of the copying, so the original's time travels in this annotation. */
export const firstCreated = "sendan.dev/first-created";

export function createdAt({ metadata }: KubeObject): number {
  return Date.parse(metadata.annotations?.[firstCreated] ?? "") || Date.parse(String(metadata.creationTimestamp));
}

export function isDeleting(object: KubeObject): boolean {
  return object.metadata.deletionTimestamp !== undefined;
}

/** A time as the API stores it: RFC 3339, in whole seconds. */
export function timestamp(milliseconds: number): string {
  return `${new Date(milliseconds).toISOString().slice(0, -".000Z".length)}Z`;
}

/** A time as Leases and Events store it, with six decimals. */
export function microTimestamp(milliseconds: number): string {
  return new Date(milliseconds).toISOString().replace("Z", "000Z");
}

export function isA<T extends KubeObject>(kind: Kind<T>, object: KubeObject | undefined): object is T {
  return object?.kind === kind.kind && object.apiVersion === kind.apiVersion;
}
