// A fleet has one manager in charge at a time. The `installation` ConfigMap says whether this is the one.
import { randomUUID } from "node:crypto";
import type { MiddlewareHandler } from "hono";
import { systemNamespace } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import type { Client } from "../../kube/client/client.js";
import { Informer } from "../../kube/client/informer.js";
import { ignore } from "../../kube/client/transport.js";
import { ConfigMaps } from "../../kube/objects/kinds.js";
import { firstCreated, type KubeObject } from "../../kube/objects/objects.js";

export const installationRef = { namespace: systemNamespace, name: "installation" };
export const controllersLease = { namespace: systemNamespace, name: "sendan-controllers" };

export interface InstallationRecord {
  /** Tags all that this fleet has in its clouds. */
  id?: string;
  /** The API server of the manager that has taken the fleet over. */
  movedTo?: string;
  /** The user who is copying a fleet in. */
  arrivingFrom?: string;
  /** What that user is recovering from a store: `fleet`, or a cluster's namespace and name. */
  recovering?: string;
  /** When the fleet was last recovered from a store, as far as this manager knows. */
  recoveredAt?: string;
}

export async function readInstallation(client: Client): Promise<InstallationRecord> {
  return (await client.get(ConfigMaps, installationRef))?.data ?? {};
}

/**
 * The ID lives and dies with the resources. A manager that has lost them owns no machine, and so sweeps none. One that
 * has lost only this record takes the ID from its Providers, since under a new one every machine would look deleted.
 */
export async function ensureInstallation(client: Client): Promise<void> {
  if ((await readInstallation(client)).id) return;
  const used = (await client.list(Providers)).filter(({ status }) => status?.installation);
  // The lost record may also have said that another manager has the fleet.
  for (const { metadata } of used) await client.patch(Providers, metadata, { spec: { paused: true } });
  const data = { id: used[0]?.status?.installation ?? randomUUID() };
  await client.create(ConfigMaps, { metadata: installationRef, data }).catch(ignore(409));
}

/** Why this manager may change nothing, if so. */
export function whyFenced({ movedTo, arrivingFrom, recovering }: InstallationRecord): string | undefined {
  if (movedTo) return `this manager has handed its clusters to the one at ${movedTo}. Use that one's kubeconfig.`;
  if (recovering) return "a recovery is under way. If that was cut short, run the same sendan manager recover again.";
  return arrivingFrom && "a fleet is being moved to this manager. If that was cut short, run sendan move again.";
}

/** The record, kept current. */
export class WatchedInstallation {
  readonly #informer: Informer<NonNullable<typeof ConfigMaps.type>>;
  #changed = new AbortController();

  constructor(client: Client, onError: (error: unknown) => void) {
    const fields = `metadata.name=${installationRef.name}`;
    this.#informer = new Informer(client, ConfigMaps, { namespace: systemNamespace, fields, onError });
    this.#informer.onChange(({ data }, { before, gone }) => {
      if (!gone && JSON.stringify(data) === JSON.stringify(before?.data)) return;
      const changed = this.#changed;
      this.#changed = new AbortController();
      changed.abort();
    });
  }

  async start(signal: AbortSignal): Promise<this> {
    await this.#informer.start(signal).synced();
    return this;
  }

  get record(): InstallationRecord {
    return this.#informer.get(installationRef)?.data ?? {};
  }

  /** Aborts when the record next changes. */
  get changed(): AbortSignal {
    return this.#changed.signal;
  }
}

interface FencedRequest {
  uid: string;
  userInfo: { username: string };
  object?: KubeObject | null;
  oldObject?: KubeObject | null;
  options?: { fieldManager?: string };
}

/** A copy says when its original was made. An apply names a field manager, as all of kubectl's writes do. */
function isCopy({ object, oldObject, options }: FencedRequest): boolean {
  return !options?.fieldManager && (object ?? oldObject)?.metadata.annotations?.[firstCreated] !== undefined;
}

/**
 * Answers admission reviews while the manager is fenced off. A fleet's copies are let through unchecked, since a cluster
 * that runs must arrive even if it would be refused as a new one. All else is refused, also from whoever sends those.
 */
export function fence(installation: WatchedInstallation): MiddlewareHandler {
  return async (context, next) => {
    const { record } = installation;
    const message = whyFenced(record);
    if (!message) return next();
    const { request, ...review } = await context.req.json<{ request: FencedRequest }>();
    const allowed = !record.movedTo && request.userInfo.username === record.arrivingFrom && isCopy(request);
    const status = allowed ? undefined : { code: 409, message };
    return context.json({ ...review, response: { uid: request.uid, allowed, status } });
  };
}
