// How things must stand at the end, judged from the simulated world rather than from what the controllers report.

import { Addons } from "../../src/api/addon.js";
import { builtInPools } from "../../src/api/built-in-pools.js";
import { resources } from "../../src/api/crds.js";
import { Providers } from "../../src/api/provider.js";
import { calledNodePorts } from "../../src/controllers/security-groups/node-ports.js";
import { Secrets } from "../../src/kube/objects/kinds.js";
import { isDeleting } from "../../src/kube/objects/objects.js";
import { isUp } from "../../src/providers/sim/state.js";
import { type Simulation, Violation } from "./simulation.js";

const ruleCounts = { etcd: 7, nodes: 4, "control-plane": 2, ingress: 3 };

function* differ(what: string, found: unknown[], wanted: unknown[]): Iterable<string> {
  const [a, b] = [found, wanted].map((list) => list.toSorted().join(", "));
  if (a !== b) yield `${what}: found ${a || "none"}; wanted ${b || "none"}`;
}

/** All the ways in which the cluster is not yet what its spec asks for, with nothing leaked and nothing doubled. */
export function* unfinished(sim: Simulation, name: string): Generator<string> {
  const { state, reason, message } = sim.condition(name);
  if (state !== "ready") yield `it is ${state} (${reason}): ${message}`;

  const { spec, status } = sim.cluster(name);
  const scene = sim.scene(name);
  const { servers, balancers, served } = scene;
  const builtIn = builtInPools(sim.cluster(name));
  const pools = [
    { name: "etcd", ...builtIn.etcd },
    { name: "control-plane", ...builtIn.controlPlane },
    { name: "ingress", ...builtIn.ingress },
    ...spec.workers,
  ];
  const release = `${spec.version} ${spec.image ?? `sim-${spec.version}`} ${spec.restore?.id}`;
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
  yield* differ("ports", addresses(sim.world.ports.list(tags)), addresses([...servers, ...balancers]));
  const services = Object.values(served?.content.services ?? {}).map(({ service }) => service.status?.loadBalancer);
  const fronts = [
    ...Object.entries({ "control-plane": api, ingress, etcd }).map(([role, endpoint]) => [role, endpoint?.address]),
    ...services.map((shown) => ["worker", shown?.ingress?.[0]?.ip]),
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
    ofRole("control-plane").map(({ address }) => `${address}/32`),
  );
  yield* differ(
    "security groups",
    sim.world.groups.list(tags).map((group) => `${group.tags.group} with ${group.rules.length} rules`),
    Object.entries({ ...ruleCounts, worker: 1 + calledNodePorts(balancers).length }).map(
      ([group, count]) => `${group} with ${count} rules`,
    ),
  );
  for (const {
    portId,
    tags: { role },
  } of servers) {
    const groups = sim.world.ports.get(portId).groups.map((id) => sim.world.groups.get(id).tags.group);
    yield* differ(`the groups of ${portId}`, groups, role === "etcd" ? [role] : [role, "nodes"]);
  }
  yield* differ(
    "DNS records",
    sim.world.records.list(tags).map((record) => `${record.name} ${record.address}`),
    [
      `${api?.hostname} ${api?.address}`,
      ...["", "*."].map((star) => `${star}${ingress?.hostname} ${ingress?.address}`),
    ],
  );

  if (!served) return yield "its API does not answer";
  const { nodes, tokens, pods, workloads } = served.content;
  yield* differ(
    "etcd members",
    served.members.map(({ address, learner }) => (learner ? `a learner at ${address}` : address)),
    addresses(ofRole("etcd")),
  );
  yield* differ(
    "Nodes",
    Object.entries(nodes).map(([node, { ready, cordoned }]) => (ready && !cordoned ? node : `${node} (closed)`)),
    names(servers.filter((server) => server.tags.role !== "etcd")),
  );
  yield* differ("join tokens", Object.keys(tokens), []);
  yield* differ(
    "pods",
    pods.map(({ workload }) => workload),
    workloads.flatMap((workload) => Array(workload.replicas).fill(workload.name)),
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
  const kinds = [...resources, Secrets].filter((kind) => kind !== Providers && kind !== Addons);
  return [
    ...[world.ports, world.servers, world.balancers, world.records, world.groups].flatMap((table) =>
      table.list().map(({ id, name }) => `${id} ${name}`),
    ),
    ...kinds.flatMap((kind) => api.list(kind).map(({ metadata }) => `${kind.kind} ${metadata.name}`)),
    ...files.keys(),
  ].filter((name) => name !== "Secret provider-sim");
}
