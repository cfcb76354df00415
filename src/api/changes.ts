import { InputError } from "../errors.js";
import { type Condition, currentCondition } from "../kube/objects/conditions.js";
import { isDeleting, timestamp } from "../kube/objects/objects.js";
import { chooseFrom } from "../words.js";
import { autoscale } from "./autoscale.js";
import type { Backup } from "./backup.js";
import { type Cluster, clusterId } from "./cluster.js";
import { endOfSleep } from "./hibernation.js";
import { isBehind } from "./revisions.js";
import { bootstrapRevision } from "./versions.js";

type Spec = Cluster["spec"];

const builtInPools = new Map<string, "etcd" | "controlPlane" | "ingress">([
  ["etcd", "etcd"],
  ["control-plane", "controlPlane"],
  ["ingress", "ingress"],
]);

export interface Size {
  replicas?: number;
  flavor?: string;
  min?: number;
  max?: number;
}

/** The spec with one pool at another size. A number of replicas ends its autoscaling, and a bound begins it. */
export function scaled({ metadata, spec }: Cluster, pool: string, size: Size): Spec {
  const resize = <P extends { replicas?: number; flavor: string }>(old: P): P => ({
    ...old,
    replicas: size.replicas ?? old.replicas,
    flavor: size.flavor ?? old.flavor,
  });
  const isBounded = size.min !== undefined || size.max !== undefined;
  const field = builtInPools.get(pool);
  if (field && isBounded) throw new InputError(`${metadata.name}: only worker pools autoscale. Give --replicas.`);
  if (field) return { ...spec, [field]: resize(spec[field]) };

  const old = spec.workers.find(({ name }) => name === pool);
  if (!old) {
    const names = [...spec.workers.map(({ name }) => name), ...builtInPools.keys()];
    throw new InputError(`${metadata.name}: there is no pool "${pool}". ${chooseFrom(names)}`);
  }
  const [min, max] = [size.min ?? old.autoscale?.min, size.max ?? old.autoscale?.max];
  if (isBounded && max === undefined) throw new InputError(`${metadata.name}: ${pool} needs a --max as well.`);
  const kept = size.replicas === undefined ? old.autoscale : undefined;
  const next = { ...resize(old), autoscale: isBounded ? autoscale.parse({ ...old.autoscale, min, max }) : kept };
  return { ...spec, workers: spec.workers.map((other) => (other === old ? next : other)) };
}

export function hibernated(spec: Spec): Spec {
  return { ...spec, hibernation: { ...spec.hibernation, requested: true } };
}

/** A cluster that is woken during a scheduled sleep stays awake until that sleep ends. It keeps its schedule. */
export function woken(spec: Spec, now: number): Spec {
  if (!spec.hibernation) return spec;
  const end = endOfSleep(spec.hibernation, now);
  return {
    ...spec,
    hibernation: { schedule: spec.hibernation.schedule, awakeUntil: end ? timestamp(end) : undefined },
  };
}

/** An image holds one version of Kubernetes, so a new version leaves the old image behind. */
export function upgraded(spec: Spec, { version = spec.version, image }: { version?: string; image?: string }): Spec {
  return { ...spec, version, image: image ?? (version === spec.version ? spec.image : undefined) };
}

/**
 * The spec after `sendan upgrade`. A new version or image replaces the machines, which brings the newest revision with
 * it. If neither changes, a cluster that is behind asks for that revision explicitly.
 */
export function upgradedOrCaughtUp(cluster: Cluster, target: { version?: string; image?: string }): Spec {
  const { spec, status } = cluster;
  const next = upgraded(spec, target);
  const staysPut = next.version === spec.version && [spec.image, status?.release?.image].includes(next.image);
  return staysPut && isBehind(cluster) ? { ...next, bootstrapRevision } : next;
}

/** The backups that can restore this cluster, newest first. Those of an earlier cluster of its name have another key. */
export function restorable(cluster: Cluster, backups: Backup[]): Backup[] {
  // One that only waits for its volumes has its snapshot of etcd already.
  const isStored = ({ state, reason }: Condition): boolean => state === "ready" || reason === "BackingUp";
  return backups
    .filter((backup) => backup.status?.clusterId === clusterId(cluster))
    .filter((backup) => isStored(currentCondition(backup)) && !isDeleting(backup))
    .sort((a, b) => Date.parse(b.status?.takenAt ?? "") - Date.parse(a.status?.takenAt ?? ""));
}
