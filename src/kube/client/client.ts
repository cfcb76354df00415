import { createInterface } from "node:readline";
import type { Kind, KubeObject, Labels, Ref } from "../objects/objects.js";
import { Outage } from "./outage.js";
import { ApiError, ignore, Transport } from "./transport.js";

export interface Selection {
  namespace?: string;
  labels?: Labels | string;
  fields?: string;
}

export interface WriteOptions {
  subresource?: string;
  dryRun?: boolean;
  signal?: AbortSignal;
}

interface ApplyOptions extends WriteOptions {
  manager?: string;
  timeoutMs?: number;
}

export interface WatchEvent<T> {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: T;
}

interface Page<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

const pageSize = 500;

/** The Kubernetes API's verbs. */
export class Client extends Transport {
  readonly outage = new Outage();
  readonly #kinds = new Map<string, Kind>();

  /** The object, or nothing if it does not exist. */
  get<T extends KubeObject>(kind: Kind<T>, ref: Ref): Promise<T | undefined> {
    return this.json<T>({ path: pathOf(kind, ref) }).catch(ignore(404));
  }

  async list<T extends KubeObject>(kind: Kind<T>, selection: Selection = {}): Promise<T[]> {
    return (await this.snapshot(kind, selection)).items;
  }

  /** All pages of a list, and the version from which a watch carries on. */
  async snapshot<T extends KubeObject>(
    kind: Kind<T>,
    selection: Selection,
    signal?: AbortSignal,
    /** Sees each object as its page arrives. */
    prepare: (object: T) => T = (object) => object,
  ): Promise<{ items: T[]; resourceVersion: string }> {
    const items: T[] = [];
    let page: Page<T> | undefined;
    do {
      const query = { ...selectors(selection), limit: pageSize, continue: page?.metadata.continue };
      page = await this.json<Page<T>>({ path: pathOf(kind, selection), query, signal });
      items.push(...page.items.map((item) => prepare(typed(kind, item))));
    } while (page.metadata.continue);
    return { items, resourceVersion: page.metadata.resourceVersion };
  }

  /**
   * Reports changes after `resourceVersion`. The server is asked to end the watch after `seconds`, so a watch that
   * outlasts that has gone silent, and fails by its deadline.
   */
  watch<T extends KubeObject>(
    kind: Kind<T>,
    options: Selection & { resourceVersion: string; seconds: number; signal?: AbortSignal; opened?: () => void },
    report: (event: WatchEvent<T>) => void,
  ): Promise<void> {
    const { resourceVersion, seconds, signal } = options;
    const query = { ...selectors(options), watch: true, allowWatchBookmarks: true, resourceVersion };
    const timeoutMs = seconds * 1200 + 1000;
    const call = { path: pathOf(kind, options), query: { ...query, timeoutSeconds: seconds }, timeoutMs, signal };
    return this.stream({ ...call, impatient: true }, async (input) => {
      options.opened?.();
      // Ending the call aborts the body. If this loop has thrown by then, that error would have no listener.
      for await (const line of createInterface({ input }).on("error", () => {})) {
        const event = JSON.parse(line);
        if (event.type === "ERROR") throw new ApiError(event.object.code, event.object.message);
        report(event);
      }
    });
  }

  create<T extends KubeObject>(kind: Kind<T>, object: T, options: WriteOptions = {}): Promise<T> {
    const path = pathOf(kind, { namespace: object.metadata.namespace });
    return this.json({ method: "POST", path, body: typed(kind, object), ...writing(options) });
  }

  /** Fails with 409 unless the object's `resourceVersion` is still the current one. */
  replace<T extends KubeObject>(kind: Kind<T>, object: T, options: WriteOptions = {}): Promise<T> {
    const path = pathOf(kind, object.metadata, options.subresource);
    return this.json({ method: "PUT", path, body: typed(kind, object), ...writing(options) });
  }

  /** A JSON merge patch unless said otherwise: `null` removes a field, and a list replaces the whole list. */
  patch<T extends KubeObject>(
    kind: Kind<T>,
    ref: Ref,
    body: object,
    options: WriteOptions & { style?: "merge" | "strategic-merge" | "json" } = {},
  ): Promise<T> {
    const headers = { "content-type": `application/${options.style ?? "merge"}-patch+json` };
    const path = pathOf(kind, ref, options.subresource);
    return this.json({ method: "PATCH", path, headers, body, ...writing(options) });
  }

  /** Server-side apply. It takes over any field that another writer holds. */
  apply<T extends KubeObject>(kind: Kind<T>, object: T, options: ApplyOptions = {}): Promise<T> {
    const { query, signal } = writing(options);
    return this.json({
      method: "PATCH",
      path: pathOf(kind, object.metadata, options.subresource),
      query: { ...query, fieldManager: options.manager ?? "sendan", force: true },
      headers: { "content-type": "application/apply-patch+yaml" },
      body: typed(kind, object),
      signal,
      timeoutMs: options.timeoutMs,
    });
  }

  /** Applies an object of any kind that the server knows. */
  async applyAny(object: KubeObject, options: ApplyOptions & { namespace?: string } = {}): Promise<KubeObject> {
    const kind = await this.discover(object);
    const namespace = kind.namespaced ? (object.metadata.namespace ?? options.namespace ?? "default") : undefined;
    return this.apply(kind, { ...object, metadata: { ...object.metadata, namespace } }, options);
  }

  /** Succeeds if the object is already gone. Returns the object while finalizers still hold it. */
  async delete<T extends KubeObject>(
    kind: Kind<T>,
    ref: Ref & { uid?: string },
    options: WriteOptions & { gracePeriodSeconds?: number } = {},
  ): Promise<T | undefined> {
    const body = {
      propagationPolicy: "Background",
      preconditions: { uid: ref.uid },
      gracePeriodSeconds: options.gracePeriodSeconds,
      dryRun: options.dryRun ? ["All"] : undefined,
    };
    const call = { method: "DELETE", path: pathOf(kind, ref), body, signal: options.signal } as const;
    const answer = await this.json<T>(call).catch(ignore(404));
    return answer?.metadata.deletionTimestamp ? answer : undefined;
  }

  /** Asks the server where objects of this `apiVersion` and `kind` live. Fails with 404 if it has no such kind. */
  async discover({ apiVersion = "", kind = "" }: Pick<KubeObject, "apiVersion" | "kind">): Promise<Kind> {
    if (!this.#kinds.has(`${apiVersion} ${kind}`)) {
      type Resources = { resources: { name: string; kind: string; namespaced: boolean }[] };
      const group = await this.json<Resources>({ path: groupPath(apiVersion) }).catch(ignore(404));
      for (const { name, kind, namespaced } of group?.resources ?? []) {
        if (!name.includes("/"))
          this.#kinds.set(`${apiVersion} ${kind}`, { apiVersion, kind, plural: name, namespaced });
      }
    }
    const found = this.#kinds.get(`${apiVersion} ${kind}`);
    if (!found) throw new ApiError(404, `the server has no kind "${kind}" in "${apiVersion}"`);
    return found;
  }
}

export function pathOf(kind: Kind, { namespace, name }: Partial<Ref> = {}, subresource?: string): string {
  const scope = kind.namespaced && namespace ? ["namespaces", namespace] : [];
  const parts = [...scope, kind.plural, ...(name === undefined ? [] : [name])].map(encodeURIComponent);
  return [groupPath(kind.apiVersion), ...parts, ...(subresource ? [subresource] : [])].join("/");
}

function groupPath(apiVersion: string): string {
  return `/${apiVersion.includes("/") ? "apis" : "api"}/${apiVersion.split("/").map(encodeURIComponent).join("/")}`;
}

function typed<T extends KubeObject>({ apiVersion, kind }: Kind<T>, object: T): T {
  return { apiVersion, kind, ...object };
}

function selectors({ labels, fields }: Selection): { labelSelector?: string; fieldSelector?: string } {
  const pairs = typeof labels === "object" ? Object.entries(labels).map((pair) => pair.join("=")) : [labels];
  return { labelSelector: pairs.join(",") || undefined, fieldSelector: fields };
}

function writing({ dryRun, signal }: WriteOptions): {
  query: Record<string, string | undefined>;
  signal?: AbortSignal;
} {
  return { query: { fieldValidation: "Strict", dryRun: dryRun ? "All" : undefined }, signal };
}
