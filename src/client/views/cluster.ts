// Sendan's objects, cut down to what the page shows.

import { type Autoscale, withinBounds } from "../../api/autoscale.js";
import { builtInPools } from "../../api/built-in-pools.js";
import type { Cluster } from "../../api/cluster.js";
import { shouldSleep } from "../../api/hibernation.js";
import { controlMachines, isHosted } from "../../api/hosting.js";
import { type Machine, templateHash } from "../../api/machine.js";
import type { MachinePool } from "../../api/machine-pool.js";
import { sizeOf } from "../../api/machine-pool.js";
import { partName, type Role, simulatedDomain } from "../../api/names.js";
import type { Rollout } from "../../api/rollout.js";
import { claimantOf } from "../../controllers/rollout/standing.js";
import { currentCondition } from "../../kube/objects/conditions.js";
import type { Event } from "../../kube/objects/kinds.js";
import { createdAt, isDeleting, keyOf, timestamp } from "../../kube/objects/objects.js";
import { sum } from "../../rightsize/statistics.js";
import type {
  ClusterDetail,
  ClusterRow,
  EventView,
  MachineView,
  Memory,
  PoolView,
  RolloutView,
  Standing,
} from "../../dashboard/model.js";

export interface Parts {
  pools: MachinePool[];
  machines: Machine[];
  events: Event[];
}

const shownEvents = 50;
const byName = new Intl.Collator("en", { numeric: true }).compare;

function standingOf(object: Cluster | Rollout): Standing {
  const { state, message } = currentCondition(object);
  if (state === "stalled") return { state, message };
  if (object.spec.paused) return { state: "paused", message };
  return { state: state === "ready" && !isDeleting(object) ? "ready" : "working", message };
}

export function clusterRow(cluster: Cluster, memory?: Memory): ClusterRow {
  const { metadata, spec, status } = cluster;
  const wanted = Number(status?.machines?.split("/")[1]);
  const ingress = shouldSleep(spec.hibernation, Date.now()) ? 0 : builtInPools(cluster).ingress.replicas;
  const others = { ...controlMachines(cluster), ingress };
  const fewestWorkers = sum(spec.workers.map((pool) => withinBounds(pool, 0)));
  return {
    ...standingOf(cluster),
    key: keyOf(metadata),
    tenant: String(metadata.namespace),
    name: metadata.name,
    provider: spec.provider,
    simulated: Boolean(status?.endpoints?.api?.hostname?.endsWith(`.${simulatedDomain}`)),
    version: status?.version ?? spec.version,
    wantedVersion: spec.version,
    healthyMachines: Number.parseInt(status?.machines ?? "0", 10),
    wantedMachines: {
      ...others,
      // Only the status knows how large the pools that autoscale are now.
      worker: wanted ? Math.max(wanted - sum(Object.values(others)), 0) : fewestWorkers,
    },
    labels: Object.entries(metadata.labels ?? {}).map((pair) => pair.join("=")),
    claim: status?.rollout && { by: status.rollout.by, wave: status.rollout.wave },
    memory,
  };
}

export function rolloutView(rollout: Rollout): RolloutView {
  const { metadata, spec, status } = rollout;
  const { version, image, bootstrapRevision, addon } = spec.to;
  const target = [
    version && `Kubernetes ${version}`,
    image && `image ${image}`,
    bootstrapRevision && `revision ${bootstrapRevision}`,
    addon && `add-on ${addon}`,
  ];
  return {
    ...standingOf(rollout),
    name: metadata.name,
    claimant: claimantOf(rollout),
    target: target.filter(Boolean).join(", "),
    outcome: status?.finishedAt ? (spec.aborted ? "aborted" : "finished") : undefined,
    createdAt: timestamp(createdAt(rollout)),
    currentWave: status?.wave,
    waves: (status?.waves ?? []).map((wave, index) => ({ ...wave, canary: index === 0 && spec.canary > 0 })),
    failed: status?.failed ?? [],
    skipped: status?.skipped ?? [],
  };
}

export function clusterDetail(cluster: Cluster, parts: Parts): ClusterDetail {
  const { status } = cluster;
  return {
    image: status?.release?.image,
    hostedOn: status?.hosted?.host && keyOf(status.hosted.host),
    endpoints: Object.entries(status?.endpoints ?? {}).flatMap(([name, at]) =>
      at ? { name, at: at.hostname ?? at.address } : [],
    ),
    lastBackup: status?.lastBackup,
    certificatesExpire: status?.certificatesExpire,
    addons: (status?.addons?.installed ?? []).map(({ name, ready, message }) => ({ name, ready, message })),
    pools: poolViews(cluster, parts),
    events: eventViews(parts.events),
  };
}

type Wish = { name: string; role: Role; replicas: number; flavor: string; autoscale?: Autoscale };

/** The spec's pools, then any that it has dropped and whose machines are still leaving. */
function poolViews(cluster: Cluster, { pools, machines }: Parts): PoolView[] {
  const { metadata, spec } = cluster;
  const { etcd, controlPlane, ingress } = builtInPools(cluster);
  const prefix = partName(metadata.name, "");
  const dedicated: Wish[] = [
    { ...etcd, name: "etcd", role: "etcd" },
    { ...controlPlane, name: "control-plane", role: "control-plane" },
  ];
  const wanted: Wish[] = [
    ...(isHosted({ spec }) ? [] : dedicated),
    { ...ingress, name: "ingress", role: "ingress" },
    ...spec.workers.map((pool) => ({ ...pool, role: "worker" as const })),
  ];
  const dropped = pools
    .map(({ metadata, spec }) => ({ ...spec, ...spec.template, name: metadata.name.slice(prefix.length), replicas: 0 }))
    .filter((pool) => !wanted.some(({ name }) => name === pool.name));
  return [...wanted, ...dropped].map(({ name, role, flavor, autoscale, ...wish }) => {
    const pool = pools.find((one) => one.metadata.name === prefix + name);
    const replicas = pool && (autoscale || pool.spec.asleep) ? sizeOf(pool) : wish.replicas;
    const current = pool && templateHash(pool.spec.template);
    const own = machines.filter((machine) => machine.spec.pool === prefix + name);
    const views = own.map((machine) => machineView(machine, current)).sort((a, b) => byName(a.name, b.name));
    return { name, role, replicas, autoscale, flavor, machines: views };
  });
}

function machineView(machine: Machine, currentHash: string | undefined): MachineView {
  const { metadata, spec, status } = machine;
  const { state, message } = currentCondition(machine);
  const health = status?.health ?? "starting";
  const isLeaving = Boolean(spec.retire) || isDeleting(machine);
  return {
    name: metadata.name,
    health: isLeaving && health !== "dead" ? "retiring" : health,
    outdated: currentHash !== undefined && templateHash(spec.template) !== currentHash,
    version: spec.template.version,
    address: status?.address,
    zone: spec.zone,
    message: state === "ready" ? undefined : message,
  };
}

function eventViews(events: Event[]): EventView[] {
  const views = events.map(({ metadata, eventTime, lastTimestamp, type, involvedObject, message, reason }) => ({
    id: metadata.name,
    at: eventTime ?? lastTimestamp ?? String(metadata.creationTimestamp),
    warning: type === "Warning",
    about: involvedObject.name ?? "",
    message: message ?? reason ?? "",
  }));
  const distinct = [...new Map(views.map((view) => [view.id, view])).values()];
  return distinct.sort((a, b) => Date.parse(b.at) - Date.parse(a.at)).slice(0, shownEvents);
}
