import { isDeepStrictEqual } from "node:util";
import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { Backup } from "../../api/backup.js";
import { type Problem, problemsOf } from "../../api/checks.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { hostChangeProblems } from "../../api/host-changes.js";
import { Machines } from "../../api/machine.js";
import { type Provider, Providers } from "../../api/provider.js";
import { changeProblems } from "../../api/provider-changes.js";
import {
  backupClaim,
  clusterClaim,
  flavorsOf,
  grows,
  makesNoMachine,
  nothing,
  pileUpProblems,
} from "../../api/quota.js";
import { type StorageTenant, StorageTenants } from "../../api/storage-tenant.js";
import { type Tenant, Tenants } from "../../api/tenant.js";
import { hostedOn } from "../../controllers/hosted/links.js";
import type { Client } from "../../kube/client/client.js";
import { ignore } from "../../kube/client/transport.js";
import { sameJson } from "../../kube/objects/merge-patch.js";
import { isDeleting, type KubeObject } from "../../kube/objects/objects.js";
import { webhookTimeoutSeconds } from "../manifests/definitions.js";
import { coalesced } from "../../concurrency.js";
import { adoptionProblems, memberProblems, tenantHostProblems } from "./hosts.js";
import { isIrreplaceable, removalProblems } from "./irreplaceable.js";
import { Reservations } from "./reservations.js";
import { backupRestrictions, clusterRestrictions } from "./restrictions.js";
import { providerStorageProblems, storageTenantProblems } from "./storage.js";

interface Review {
  uid: string;
  kind: { kind: string };
  dryRun: boolean;
  object: KubeObject | null;
  oldObject: KubeObject | null;
}

/** One request under review. */
interface Case {
  client: Client;
  read: ReturnType<typeof readsOver>;
  reservations: Reservations;
  /** The sender is no administrator. */
  byMember: boolean;
  dryRun: boolean;
  deadline: number;
}

function readsOver(client: Client) {
  return {
    tenant: coalesced((name) => client.get(Tenants, { name })),
    providers: coalesced(() => client.list(Providers)),
    // Uninstalling may have removed the kind already.
    clusters: coalesced(async (namespace) => (await client.list(Clusters, { namespace }).catch(ignore(404))) ?? []),
    machines: coalesced((namespace) => client.list(Machines, { namespace })),
  };
}

/** The manager's admission webhook. It reads from the API server, so every replica can serve it, leading or not. */
export function admission(client: Client): Hono {
  const [read, reservations] = [readsOver(client), new Reservations(client)];
  return new Hono().post("/validate/:sender{member}?", bodyLimit({ maxSize: 8 * 2 ** 20 }), async (context) => {
    const { request, ...review } = await context.req.json<{ request: Review }>();
    const problems = await refusals(request, {
      client,
      read,
      reservations,
      byMember: context.req.param("sender") === "member",
      dryRun: request.dryRun,
      deadline: Date.now() + webhookTimeoutSeconds * 1000,
    });
    const message = problems.map(({ field, message }) => `${field}: ${message}`).join("\n");
    const status = problems.length > 0 ? { code: 400, message } : undefined;
    return context.json({ ...review, response: { uid: request.uid, allowed: !status, status } });
  });
}

async function refusals({ kind: { kind }, object, oldObject }: Review, at: Case): Promise<Problem[]> {
  const old = oldObject ?? undefined;
  if (old && isIrreplaceable(kind, old)) return removalProblems(at.client, kind, old, at.read.clusters);
  if (!object) return old && !isDeleting(old) ? deletionRefusals(kind, old, at) : [];
  if (kind === Clusters.kind) return clusterRefusals(object as Cluster, old as Cluster | undefined, at);
  if (kind === StorageTenants.kind) return storageTenantProblems(at.client, object as StorageTenant);
  if (kind === Providers.kind) return providerRefusals(object as Provider, old as Provider | undefined, at);
  if (kind === Tenants.kind)
    return adoptionProblems(object as Tenant, await at.read.providers(), await at.read.clusters());
  return backupRefusals(object as Backup, old as Backup | undefined, at);
}

async function providerRefusals(
  provider: Provider,
  old: Provider | undefined,
  { client, read }: Case,
): Promise<Problem[]> {
  const host = provider.spec.hosting?.cluster;
  return [
    ...(sameJson(host, old?.spec.hosting?.cluster) ? [] : await tenantHostProblems(client, host)),
    ...(old
      ? [...providerStorageProblems(provider, old), ...changeProblems(provider, old, await read.clusters())]
      : []),
  ];
}

function protection(object: Cluster | Tenant): Problem[] {
  if (!object.spec.deletionProtection || isDeleting(object)) return [];
  const message = `${object.metadata.name} is protected. Set the field to false, then delete it.`;
  return [{ field: "spec.deletionProtection", message }];
}

function hostsOthers({ metadata }: Cluster, all: Cluster[], field: string): Problem[] {
  const { length } = hostedOn(all, metadata);
  return length > 0
    ? [{ field, message: `${metadata.name} runs the control planes of ${length} clusters. Delete those first.` }]
    : [];
}

/** Of a Cluster, a Tenant or a namespace. */
async function deletionRefusals(kind: string, object: KubeObject, { read }: Case): Promise<Problem[]> {
  const all = await read.clusters();
  const guarded = (cluster: Cluster): Problem[] => [
    ...protection(cluster),
    ...hostsOthers(cluster, all, "metadata.name"),
  ];
  if (kind === Clusters.kind) return guarded(object as Cluster);
  const { name } = object.metadata;
  const inside = all.filter(({ metadata }) => metadata.namespace === name).flatMap(guarded);
  if (kind === Tenants.kind) return [...protection(object as Tenant), ...inside];
  const tenant = await read.tenant(name);
  if (!tenant || isDeleting(tenant)) return inside;
  return [{ field: "metadata.name", message: `${name} is a Tenant's. Run: kubectl delete tenant ${name}` }];
}

async function clusterRefusals(cluster: Cluster, old: Cluster | undefined, at: Case): Promise<Problem[]> {
  const { read, reservations, byMember, dryRun, deadline } = at;
  const { namespace = "", generation } = cluster.metadata;
  const restricted = byMember ? clusterRestrictions(cluster, old) : [];
  if (generation === old?.metadata.generation) return restricted;

  const namesPools = ({ spec }: Cluster): string => spec.workers.map(({ name }) => name).join();
  const mayClash = !old || namesPools(old) !== namesPools(cluster);
  const mayPileUp = byMember && !(old && makesNoMachine(old, cluster));
  const [tenant, providers, neighbours, machines] = await Promise.all([
    read.tenant(namespace),
    read.providers(),
    mayClash || mayPileUp ? read.clusters(namespace) : [],
    mayPileUp ? read.machines(namespace) : [],
  ]);
  const wanted = clusterClaim(cluster, providers);
  const before = old ? clusterClaim(old, providers).amounts : nothing;
  const isGrowing = grows(before, wanted.amounts);

  // This comes first, since any other answer would tell whether such a Provider exists, and what it offers.
  const { provider: name } = cluster.spec;
  if (tenant && isGrowing && !tenant.spec.providers.includes(name)) {
    const choices = tenant.spec.providers.join(", ") || "(none)";
    const message = `the Tenant ${namespace} may not use "${name}". Choose from: ${choices}`;
    return [...restricted, { field: "spec.provider", message }];
  }
  const provider = providers.find(({ metadata }) => metadata.name === name);
  const maySleep = cluster.spec.hibernation?.requested || cluster.spec.hibernation?.schedule?.length;
  const isHost = ({ spec }: Provider): boolean => spec.hosting?.cluster.name === cluster.metadata.name;
  const clusters = new Map(neighbours.map((neighbour) => [neighbour.metadata.name, neighbour]));
  const problems = [
    ...restricted,
    ...(byMember ? memberProblems(cluster, providers) : []),
    ...problemsOf(cluster, provider, neighbours),
    ...(maySleep && providers.some(isHost) ? hostsOthers(cluster, await read.clusters(), "spec.hibernation") : []),
    ...(old && (cluster.spec.restore || !isDeepStrictEqual(old.spec.workers, cluster.spec.workers))
      ? await hostRefusals(cluster, old, providers, at)
      : []),
    ...(tenant ? pileUpProblems(tenant, machines, ({ spec }) => flavorsOf(clusters.get(spec.cluster), providers)) : []),
  ];
  if (!tenant || !isGrowing || problems.length > 0) return problems;
  return reservations.reserve(namespace, { wanted, before, dryRun, deadline });
}

async function hostRefusals(host: Cluster, old: Cluster, providers: Provider[], { read }: Case): Promise<Problem[]> {
  // Most fleets host nothing, and need not be listed.
  if (!providers.some(({ spec }) => spec.hosting)) return [];
  const hosted = hostedOn(await read.clusters(), host.metadata);
  if (hosted.length === 0) return [];
  const machines = (await read.machines(host.metadata.namespace)).filter(
    ({ spec }) => spec.cluster === host.metadata.name,
  );
  const provider = providers.find(({ metadata }) => metadata.name === host.spec.provider);
  return [...hostChangeProblems({ host, old, hosted, machines, provider })];
}

/** Only members' Backups come here. */
async function backupRefusals(backup: Backup, old: Backup | undefined, at: Case): Promise<Problem[]> {
  const problems = backupRestrictions(backup, old);
  if (old || problems.length > 0) return problems;
  const { namespace = "" } = backup.metadata;
  const clusters = await at.read.clusters(namespace);
  if (!clusters.some(({ metadata }) => metadata.name === backup.spec.cluster)) {
    const message = `there is no Cluster "${backup.spec.cluster}". List them with: sendan get clusters -n ${namespace}`;
    return [{ field: "spec.cluster", message }];
  }
  const { reservations, dryRun, deadline } = at;
  return reservations.reserve(namespace, { wanted: backupClaim(backup), before: nothing, dryRun, deadline });
}
