// Small worlds for the controllers' pure decisions.
import { Clusters } from "../../src/api/cluster.js";
import { machineIn, wantedPools } from "../../src/domain/parts.js";
import { seenPool } from "../../src/domain/pool/state.js";
import { timestamp } from "../../src/kube/objects/objects.js";

export const now = Date.parse("2030-01-01T12:00:00Z");
const minutesAgo = (minutes: number) => timestamp(now - minutes * 60_000);

export function clusterWith(spec = {}, status = {}) {
  const metadata = { name: "shop", namespace: "default", uid: "id" };
  return { metadata, spec: Clusters.spec.parse({ version: "1.33.4", ...spec }), status: { founded: true, ...status } };
}

export function poolsOf(cluster) {
  const { version } = cluster.spec;
  return wantedPools(cluster, { version, image: `image-${version}`, bootstrapRevision: 1, chosen: false }, now);
}

/**
 * A machine from a few words. It is `healthy` unless it is `starting`, `unhealthy`, `dead` or `unknown`. It may be `old`
 * (of another flavor), `retiring` or `adopted`, and `long` in its state, rather than a minute.
 */
export function machineOf(pool, ordinal: number, description: string) {
  const words = description.split(" ");
  const health = words.find((word) => ["starting", "unhealthy", "dead", "unknown"].includes(word)) ?? "healthy";
  const machine = machineIn(pool, `${pool.metadata.name}-${ordinal}`, {
    template: { ...pool.spec.template, ...(words.includes("old") && { flavor: "old" }) },
    retire: words.includes("retiring") ? "a test" : undefined,
    adopted: words.includes("adopted") || undefined,
  });
  const served = health !== "starting";
  const joined = words.includes("adopted") ? undefined : served;
  return {
    ...machine,
    metadata: { ...machine.metadata, creationTimestamp: minutesAgo(60) },
    status: { health, served, joined, healthSince: minutesAgo(words.includes("long") ? 30 : 1) },
  };
}

/** The pool of a role with these machines, on top of a healthy machine of each other role. */
export function poolWith(role: string, spec: object, machines: string[], poolStatus = {}) {
  const cluster = clusterWith(spec);
  const pools = poolsOf(cluster);
  const pool = pools.find((candidate) => candidate.spec.role === role);
  const others = pools.filter((other) => other !== pool).map((other) => machineOf(other, 1, "healthy long"));
  const own = machines.map((description, index) => machineOf(pool, index + 1, description));
  return seenPool(now, { ...pool, status: poolStatus }, cluster, [...others, ...own]);
}

/** `+4` makes the fourth machine, and `-1` retires the first. */
export function inShort(steps): string {
  const ordinal = (name: string) => name.split("-").at(-1);
  const short = (step) => (step.machine ? `-${ordinal(step.machine.metadata.name)}` : `+${ordinal(step.name)}`);
  return steps.map(short).join(" ");
}

/** A member for each letter, at the address of its index: `L` leads, `v` votes, `x` is a dead voter, `l` learns. */
export function etcdOf(letters: string, more = {}) {
  const members = [...letters].map((letter, index) => ({
    ...{ id: `m${index}`, address: `${index}`, bytes: 10, bytesInUse: 10 },
    ...{ leader: letter === "L", learner: letter === "l", healthy: letter !== "x" },
  }));
  const answering = members.filter(({ healthy }) => healthy).map(({ address }) => address);
  return { members, answering, full: false, ...more };
}

export const readyNode = { name: "it", ready: true, silent: false, cordoned: false, taints: [] };

/** A machine at the address `0` that serves, with some of what is seen of it replaced. */
export function seenMachine(role: string, { spec = {}, status = {}, ...seen } = {}) {
  const cluster = clusterWith();
  const pool = poolsOf(cluster).find((candidate) => candidate.spec.role === role);
  const machine = machineOf(pool, 1, "healthy");
  const balanced = role !== "worker";
  Object.assign(machine.spec, spec);
  Object.assign(machine.status, { address: "0", balancer: balanced ? "serving" : undefined }, status);
  return {
    ...{ now, machine, cluster, provider: { spec: {} }, duplicates: { ports: [], servers: [] } },
    port: { id: "port", address: "0" },
    server: { id: "server", state: "running", tags: {} },
    node: role === "etcd" ? undefined : readyNode,
    balancer: balanced ? { member: { healthy: true, draining: false } } : undefined,
    ...seen,
  };
}

/** The steps of a decision or, if it has none, its reason. */
export function gist(decision): string | undefined {
  return decision && (decision.steps.map((step) => step.do).join(" ") || decision.condition.reason);
}
