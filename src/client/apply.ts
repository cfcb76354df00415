import { isDeepStrictEqual } from "node:util";
import { upgraded } from "../api/changes.js";
import type { Problem } from "../api/checks.js";
import { type Cluster, Clusters } from "../api/cluster.js";
import { resources } from "../api/crds.js";
import { systemNamespace } from "../api/names.js";
import { Providers } from "../api/provider.js";
import { Tenants } from "../api/tenant.js";
import { Failure, InputError } from "../errors.js";
import type { Client } from "../kube/client/client.js";
import { declaredOver, retryOnConflict, write } from "../kube/client/declare.js";
import { hasCode, ignore } from "../kube/client/transport.js";
import { Namespaces } from "../kube/objects/kinds.js";
import { isA, isDeleting, type Kind, type KubeObject, namespacedName } from "../kube/objects/objects.js";
import { waitFor } from "../time.js";
import type { Manifest } from "./manifests.js";
import { isRefusal, problemsIn, problemText } from "./refusals.js";
import type { Session } from "./session.js";
import { firstOverQuota } from "./shared-quota.js";
import { suggestion } from "./spelling.js";

/** What applying one manifest does. */
export interface Change {
  manifest: Manifest;
  kind: Kind;
  live?: KubeObject;
  next: KubeObject;
  /** The object as the server would store it. Missing if it cannot be judged before its Provider exists. */
  result?: KubeObject;
}

export function changeLabel({ kind, next }: Change): string {
  return `${kind.kind.toLowerCase()}/${next.metadata.name}`;
}

export function changeOutcome({ live, result }: Change): "created" | "changed" | "unchanged" {
  const intent = ({ metadata, ...rest }: KubeObject): unknown => {
    const { managedFields: _fields, resourceVersion: _version, ...kept } = metadata;
    return { ...rest, status: undefined, metadata: kept };
  };
  if (!live) return "created";
  return result && isDeepStrictEqual(intent(live), intent(result)) ? "unchanged" : "changed";
}

/**
 * Has the server check every manifest by a dry run, and returns the changes in the order in which to write them.
 * Fails with all of their problems at once. `tenant` is the value of `-n`.
 */
export async function check(session: Session, manifests: Manifest[], tenant?: string): Promise<Change[]> {
  const changes = new Map<string, Change>();
  const problems: string[] = [];
  const keep = (error: unknown): undefined => {
    if (!(error instanceof InputError)) throw error;
    problems.push(error.message);
  };
  for (const manifest of manifests) {
    const change = await prepare(session, manifest, tenant).catch(keep);
    if (!change) continue;
    const key = `${change.kind.kind} ${namespacedName(change.next.metadata)}`;
    const twin = changes.get(key)?.manifest;
    if (twin) problems.push(`${manifest.where()}: ${key} is also at ${twin.where()}. Keep one of them.`);
    else changes.set(key, change);
  }
  const isNew = (kind: Kind, name?: string): boolean => {
    const change = changes.get(`${kind.kind} ${name}`);
    return change !== undefined && !change.live;
  };
  for (const change of changes.values()) change.result = await dryRunChange(session.client, change, isNew).catch(keep);
  if (problems.length === 0) await checkSharedQuota(session.client, [...changes.values()]).catch(keep);
  if (problems.length > 0) throw new InputError([...problems, "Nothing was changed."].join("\n"));
  return [...changes.values()].sort((a, b) => writeOrder(a) - writeOrder(b));
}

async function checkSharedQuota(client: Client, changes: Change[]): Promise<void> {
  const clusters = changes.flatMap(({ result }) => (isA(Clusters, result) ? result : []));
  for (const namespace of new Set(clusters.map(({ metadata }) => metadata.namespace ?? ""))) {
    const together = clusters.filter(({ metadata }) => metadata.namespace === namespace);
    const over = together.length > 1 ? await firstOverQuota(client, namespace, together) : undefined;
    const change = over && changes.find(({ result }) => result === over.cluster);
    if (change) throw refusal(change.manifest, ...over.problems);
  }
}

/** The order of writing: namespaces and Tenants, then Secrets and the like, then Providers, then the rest. */
function writeOrder({ next }: Change): number {
  if (isA(Namespaces, next) || isA(Tenants, next)) return 0;
  if (next.apiVersion !== Clusters.apiVersion) return 1;
  return isA(Providers, next) ? 2 : 3;
}

/** Writes the changes. If a Cluster proves bad once its new Provider can judge it, what was made is removed again. */
export async function commit(client: Client, changes: Change[], done: (change: Change) => void): Promise<void> {
  const save = async (change: Change): Promise<void> => {
    const { kind, manifest, next } = change;
    if (changeOutcome(change) === "unchanged") return;
    change.result = await retryOnConflict(async (isRetry) => {
      if (isRetry) Object.assign(change, await mergeIntoLive(client, kind, manifest, next.metadata.namespace));
      return write(client, kind, change);
    }).catch((error) => {
      if (hasCode(error, 409)) throw new Failure(`${manifest.where()}: ${error.message}. Apply the file again.`);
      throw explained(error, change);
    });
    const { name } = next.metadata;
    if (isA(Tenants, next) && changes.some((other) => other.next.metadata.namespace === name))
      await waitFor(`the Tenant ${name} to get its namespace`, () => client.get(Namespaces, { name }));
  };
  const unchecked = changes.filter((change) => !change.result);
  const groundwork = changes.filter((change) => unchecked.length > 0 && !change.live && writeOrder(change) < 3);
  const made: Change[] = [];
  try {
    for (const change of groundwork) await save(change).then(() => made.push(change));
    for (const change of unchecked) {
      const name = providerName(change.next) ?? "";
      const reached = async (): Promise<unknown> => (await client.get(Providers, { name }))?.status?.images;
      await waitFor(`the Provider ${name} to reach its cloud`, reached, { timeoutMs: 30_000 });
      change.result = await dryRunChange(client, change, () => false);
    }
  } catch (error) {
    for (const { kind, live, next } of made.reverse()) if (!live) await client.delete(kind, next.metadata);
    throw error;
  }
  for (const change of changes) {
    if (!made.includes(change)) await save(change);
    done(change);
  }
}

async function prepare(session: Session, manifest: Manifest, tenant?: string): Promise<Change> {
  const { object } = manifest;
  const kind = await discoverKind(session.client, manifest);
  const namespace = kind.namespaced ? (object.metadata.namespace ?? session.namespace) : undefined;
  if (tenant && namespace && namespace !== tenant) {
    throw refusal(manifest, {
      field: "metadata.namespace",
      message: `is ${namespace}, but -n says ${tenant}. Drop one.`,
    });
  }
  return mergeIntoLive(session.client, kind, manifest, namespace);
}

/** Merges the manifest into the object as it is stored now. */
async function mergeIntoLive(client: Client, kind: Kind, manifest: Manifest, namespace?: string): Promise<Change> {
  const { object } = manifest;
  const declared = { ...object, metadata: { ...object.metadata, namespace } };
  // A name that the server cannot even look up is explained by the dry run.
  const live = await client.get(kind, declared.metadata).catch(ignore(400));
  if (live && isDeleting(live)) {
    throw new Failure(`${manifest.where()}: ${object.metadata.name} is being deleted. Apply it again once it is gone.`);
  }
  const next = declaredOver(live, declared);
  if (isA(Clusters, live) && isA(Clusters, next) && next.spec?.image && !(object as Cluster).spec?.image) {
    next.spec.image = upgraded(live.spec, { version: next.spec.version }).image;
  }
  return { manifest, kind, live, next };
}

async function discoverKind(client: Client, manifest: Manifest): Promise<Kind> {
  const { apiVersion, kind = "" } = manifest.object;
  const found = await client.discover(manifest.object).catch(ignore(404));
  if (found) return found;
  const ours = resources.map((resource) => resource.kind);
  if (ours.includes(kind) && apiVersion !== Clusters.apiVersion) {
    throw refusal(manifest, { field: "apiVersion", message: `a ${kind} is in ${Clusters.apiVersion}. Write that.` });
  }
  const wayOut = apiVersion === Clusters.apiVersion ? suggestion(kind, ours) : "Workloads go to a cluster, by kubectl.";
  throw refusal(manifest, { field: "kind", message: `the manager has no "${kind}" in ${apiVersion}. ${wayOut}` });
}

async function dryRunChange(
  client: Client,
  change: Change,
  isNew: (kind: Kind, name?: string) => boolean,
): Promise<KubeObject | undefined> {
  const { kind, live, next, manifest } = change;
  const { name, namespace } = next.metadata;
  // The server takes nothing, even as a dry run, for a namespace that is still to be made.
  // Sendan's own namespace stands in for it, since that always exists and has no quota.
  const isToCome = !live && (isNew(Namespaces, namespace) || isNew(Tenants, namespace));
  const standIn = isToCome && { ...next, metadata: { ...next.metadata, namespace: systemNamespace } };
  try {
    const result = await write(client, kind, { live, next: standIn || next }, { dryRun: true });
    return { ...result, metadata: { ...result.metadata, namespace } };
  } catch (error) {
    // The name is taken in the stand-in namespace. The server checks that last, so all else has passed.
    if (standIn && hasCode(error, 409)) return next;
    if (hasCode(error, 404) && !live) {
      const wayOut = `Add a Tenant of that name to the file, or this: {apiVersion: v1, kind: Namespace, metadata: {name: ${namespace}}}`;
      throw refusal(manifest, {
        field: "metadata.namespace",
        message: `there is no namespace "${namespace}" for ${name}. ${wayOut}`,
      });
    }
    const awaitsProvider = isRefusal(error) && problemsIn(error, next).every(({ field }) => field === "spec.provider");
    if (awaitsProvider && !live && isNew(Providers, providerName(next))) return undefined;
    throw explained(error, change);
  }
}

function providerName(object: KubeObject): string | undefined {
  return isA(Clusters, object) ? Clusters.spec.shape.provider.safeParse(object.spec?.provider).data : undefined;
}

function explained(error: unknown, { manifest, next }: Change): unknown {
  return isRefusal(error) ? refusal(manifest, ...problemsIn(error, next)) : error;
}

function refusal({ where }: Manifest, ...problems: Problem[]): InputError {
  return new InputError(problems.map((problem) => `${where(problem.field)}: ${problemText(problem)}`).join("\n"));
}
