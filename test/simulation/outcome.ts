// How things must stand at the end, judged from the simulated world rather than from what the controllers report.

import { Addons } from "../../src/api/addon.js";
import { builtInPools } from "../../src/api/built-in-pools.js";
import { resources } from "../../src/api/crds.js";
import { MachinePools } from "../../src/api/machine-pool.js";
import { Providers } from "../../src/api/provider.js";
import { Tenants } from "../../src/api/tenant.js";
import { calledNodePorts } from "../../src/controllers/security-groups/node-ports.js";
import { tenantKinds } from "../../src/controllers/tenant/index.js";
import { Secrets } from "../../src/kube/objects/kinds.js";
import { isDeleting } from "../../src/kube/objects/objects.js";
import { isUp } from "../../src/providers/sim/state.js";
import { type Simulation, Violation } from "./simulation.js";

const ruleCounts = { etcd: 7, nodes: 4, "control-plane": 2, ingress: 3 };
const directRuleCounts = { etcd: 6, "control-plane": 3 };

export function* differ(what: string, found: unknown[], wanted: unknown[]): Iterable<string> {
  const [a, b] = [found, wanted].map((list) => list.toSorted().join(", "));
  if (a !== b) yield `${what}: found ${a || "none"}; wanted ${b || "none"}`;
}

/** All the ways in which the cluster is not yet what its spec asks for, with nothing leaked and nothing doubled. */
export function* unfinished(sim: Simulation, name: string): Generator<string> {
  const { state, reason, message } = sim.condition(name);
  if (state !== "ready") yield `it is ${state} (${reason}): ${message}`;

  const { metadata, spec, status } = sim.cluster(name);
  const isAsleep = Boolean(spec.hibernation?.requested);
  const scene = sim.scene(name);
  const { servers, balancers, served, plane } = scene;
  const builtIn = builtInPools(sim.cluster(name));
  const sized = (pool) => {
    if (!pool.autoscale) return pool;
    const chosen = sim.api.get(MachinePools, { ...metadata, name: `${name}-${pool.name}` })?.spec.replicas ?? 0;
    return { ...pool, replicas: Math.min(Math.max(chosen, pool.autoscale.min), pool.autoscale.max) };
  };
  const foundation = [
    { name: "etcd", ...builtIn.etcd },
    { name: "control-plane", ...builtIn.controlPlane },
  ];
  const sleepers = [{ name: "ingress", ...builtIn.ingress }, ...spec.workers.map(sized)];
  const pools = [...(plane ? [] : foundation), ...(isAsleep ? [] : sleepers)];
  if (spec.restore && !status.restoreIds?.includes(spec.restore.id))
    yield `the restore ${spec.restore.id} has not begun`;
  const release = `${spec.version} ${spec.image ?? `sim-${spec.version}`} ${status.restore?.id}`;
  yield* differ(
    "servers",
    servers.map(({ tags, flavor, image }) => `${tags.pool} ${flavor} ${tags.version} ${image} ${tags.restore}`),
    pools.flatMap((pool) => Array(pool.replicas).fill(`${name}-${pool.name} ${pool.flavor} ${release}`)),
  );
  for (const server of servers) if (!isUp(server) || server.trouble) yield `${server.name} is not well`;
  for (const machine of sim.machines(undefined, name)) {
    if (isDeleting(machine) || machine.spec.adopted) yield `${machine.metadata.name} is still to be replaced`;
  }
  const names = (list: { name: string }[]) => list.map((item) => item.name);
  const addresses = (list: { address: string }[]) => list.map((item) => item.address);
  const ofRole = (role: string) => servers.filter(({ tags }) => tags.role === role);
  yield* differ("Machines", names(sim.machines(undefined, name).map(({ metadata }) => metadata)), names(servers));

  const tags = { cluster: scene.cluster.id };
  const { api, ingress, etcd } = status?.endpoints ?? {};
  yield* differ(
    "ports",
    addresses(sim.world.ports.list(tags)),
    addresses([...servers, ...balancers, ...(etcd?.direct ? [etcd] : [])]),
  );
  // A hosted cluster that sleeps has no API to ask, and keeps its Services' load balancers.
  const shown = Object.values(served?.content.services ?? {}).map(
    ({ service }) => service.status?.loadBalancer?.ingress?.[0]?.ip,
  );
  const quota = sim.api.get(Tenants, { name: metadata.namespace })?.spec.quota.loadBalancers ?? Infinity;
  const granted = shown.filter(Boolean);
  const serviceAddresses = served
    ? granted.length >= quota
      ? granted
      : shown
    : addresses(balancers.filter(({ address }) => address !== ingress?.address));
  const own = plane ? { ingress } : { "control-plane": api, ingress, ...(!etcd?.direct && { etcd }) };
  const fronts = [
    ...Object.entries(own).map(([role, endpoint]) => [role, endpoint?.address]),
    ...serviceAddresses.map((address) => ["worker", address]),
  ];
  yield* differ(
    "load balancers",
    balancers.map(({ address, members }) => {
      return `${address} to ${names(members.filter(({ healthy, draining }) => healthy && !draining)).sort()} of ${members.length}`;
    }),
    fronts.map(([role, address]) => `${address} to ${names(ofRole(role)).sort()} of ${ofRole(role).length}`),
  );
  yield* differ(
    "the sources of etcd's load balancer",
    balancers.find(({ address }) => address === etcd?.address)?.allowedSources ?? [],
    etcd?.direct ? [] : ofRole("control-plane").map(({ address }) => `${address}/32`),
  );
  for (const { name, etcdRoutes } of ofRole("control-plane")) {
    const routed = [...(etcdRoutes?.serving ?? []), ...(etcdRoutes?.draining ?? []).map((at) => `draining ${at}`)];
    yield* differ(`${name}'s routes to etcd`, routed, etcd?.direct ? addresses(ofRole("etcd")) : []);
  }
  yield* differ(
    "security groups",
    sim.world.groups.list(tags).map((group) => `${group.tags.group} with ${group.rules.length} rules`),
    Object.entries({
      ...ruleCounts,
      ...(etcd?.direct && directRuleCounts),
      worker: 1 + calledNodePorts(balancers).length,
    }).map(([group, count]) => `${group} with ${count} rules`),
  );
  for (const {
    portId,
    tags: { role },
  } of servers) {
    const groups = sim.world.ports.get(portId).groups.map((id) => sim.world.groups.get(id).tags.group);
    yield* differ(`the groups of ${portId}`, groups, role === "etcd" ? [role] : [role, "nodes"]);
  }
  const hostsRecords = plane ? sim.world.records.list().filter((record) => record.name === api?.hostname) : [];
  yield* differ(
    "DNS records",
    [...sim.world.records.list(tags), ...hostsRecords].map((record) => `${record.name} ${record.address}`),
    [
      `${api?.hostname} ${api?.address}`,
      ...["", "*."].map((star) => `${star}${ingress?.hostname} ${ingress?.address}`),
    ],
  );

  if (plane) {
    const each = (part: string, { replicas }) => Array(isAsleep ? 0 : replicas).fill(`${part} ready`);
    yield* differ(
      "hosted pods",
      plane.pods.map(
        ({ name, version, ready }) =>
          `${name.startsWith("api") ? `api ${version}` : "etcd"} ${ready ? "ready" : "unready"}`,
      ),
      [...each("etcd", builtIn.etcd), ...each(`api ${spec.version}`, builtIn.controlPlane)],
    );
    const kept = scene.cluster.databases.map(({ members }) => members.length);
    yield* differ("the members of each hosted etcd", kept, [builtIn.etcd.replicas]);
    if (isAsleep) return;
  }
  if (!served) return yield "its API does not answer";
  const { nodes, tokens, pods, workloads } = served.content;
  yield* differ(
    "etcd members",
    served.members.map(({ address, learner }) => (learner ? `a learner at ${address}` : address)),
    addresses(plane?.volumes ?? ofRole("etcd")),
  );
  yield* differ(
    "Nodes",
    Object.entries(nodes).map(([node, { ready, cordoned }]) => (ready && !cordoned ? node : `${node} (closed)`)),
    names(servers.filter((server) => server.tags.role !== "etcd")),
  );
  // A Node stays Ready for a while without its kubelet.
  for (const node of Object.keys(nodes)) if (!scene.kubeletRuns(node)) yield `no kubelet runs on ${node}`;
  yield* differ("machines that may join", Object.keys(tokens), []);
  // Whether pods that request memory should have room is for the autoscaler's theme to say.
  yield* differ(
    "pods",
    pods.flatMap(({ workload, memoryMiB }) => (memoryMiB ? [] : workload)),
    workloads.flatMap((workload) => Array(workload.memoryMiB || isAsleep ? 0 : workload.replicas).fill(workload.name)),
  );
}

/** Lets the last reports come in, and then wants silence. */
export async function confirmRest(sim: Simulation, duration = "3m"): Promise<void> {
  await sim.run("1m");
  const before = sim.writes.length;
  await sim.run(duration);
  const [first] = sim.writes.slice(before);
  if (first) throw new Violation(`a write at rest: ${first.name} ${JSON.stringify(first.args)}`);
}

/** What is there, apart from what the simulation started with. */
export function leftovers({ world, api, files }: Simulation): string[] {
  const kinds = [...resources, ...tenantKinds, Secrets].filter((kind) => kind !== Providers && kind !== Addons);
  return [
    ...[world.ports, world.servers, world.balancers, world.records, world.groups].flatMap((table) =>
      table.list().map(({ id, name }) => `${id} ${name}`),
    ),
    ...kinds.flatMap((kind) => api.list(kind).map(({ metadata }) => `${kind.kind} ${metadata.name}`)),
    ...files.keys(),
  ].filter((name) => name !== "Secret provider-sim");
}
