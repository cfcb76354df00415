import { type Cluster, Clusters, clusterId } from "../../api/cluster.js";
import { driverBalancerKind, LoadBalancers, passesThrough } from "../../api/load-balancer.js";
import { Machines } from "../../api/machine.js";
import { clusterRef, clusterSelector, partName } from "../../api/names.js";
import type { Provider } from "../../api/provider.js";
import { wantedBalancers } from "../../domain/parts.js";
import { expecting, stalled } from "../../domain/reasons/index.js";
import { groupsOwner, isWhole } from "../../domain/security-groups.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { watch } from "../../kube/controller/watches.js";
import { NotYet, ready } from "../../kube/objects/conditions.js";
import { isDeleting } from "../../kube/objects/objects.js";
import type { Source } from "../../providers/drivers.js";
import { type Context, listMachines, requireProvider, whyPaused } from "../context.js";
import { remove } from "../removal.js";
import { watchClusterBasics } from "../watches.js";
import { chosenIds, decide, type GroupStep, misplaced, type SeenGroups } from "./decide.js";
import { isNodePort } from "./node-ports.js";

type Seen = SeenGroups & { provider: Provider };

/** Keeps each cluster's security groups, their rules, and its machines' ports in them. */
export function securityGroupController(context: Context): Reconciler<Cluster, Seen, GroupStep> {
  const { store, clusters, clouds } = context;
  return {
    kind: Clusters,
    statusField: "securityGroups",
    paused: (cluster) => whyPaused(store, cluster),
    watches: [
      ...watchClusterBasics(context),
      watch(Clusters, {
        fields: ({ status }) => [status?.release, status?.addons?.ingressBalancer],
        wakes: (cluster) => cluster,
      }),
      // A new port is made in its groups, unless it is adopted. The last machine to go lets the groups go too.
      watch(Machines, {
        only: (machine) => machine.spec.adopted || store.get(Clusters, clusterRef(machine))?.metadata.deletionTimestamp,
        fields: ({ status }) => status?.address,
        wakes: clusterRef,
      }),
      watch(LoadBalancers, { only: ({ spec }) => spec.service, wakes: clusterRef }),
      watch(LoadBalancers, {
        only: ({ status }) => status?.allowedSources,
        fields: ({ status }) => status?.allowedSources,
        wakes: clusterRef,
      }),
      clouds.watch((tags) => clusters.withId(tags.cluster)),
    ],
    // A cluster whose spec has never been valid has nothing in any cloud, and may not even have a Provider.
    settled(cluster) {
      if (cluster.status?.release) return undefined;
      return isDeleting(cluster) ? ready("none was made") : expecting("Pending", "not made yet");
    },
    observe: (cluster, signal) => observe(context, cluster, signal),
    decide,
    act: (step, seen) => act(context, step, seen),
    status(seen) {
      const ids = chosenIds(seen);
      return { ids: isWhole(ids) ? ids : undefined };
    },
  };
}

/** The cloud itself is asked only if the inventory shows something to do. */
async function observe({ store, clouds }: Context, cluster: Cluster, signal: AbortSignal): Promise<Seen> {
  const provider = requireProvider(store, cluster);
  const owner = groupsOwner(cluster);
  const machines = await Promise.all(
    listMachines(store, cluster).map(async ({ spec: { id, role } }) => {
      return { id, role, ports: (await clouds.cached(provider, id)).ports };
    }),
  );
  const { groups } = await clouds.cached(provider, owner);
  const asked = store.list(LoadBalancers, clusterSelector(cluster.metadata));
  const passing = passesThrough(cluster, provider) ? asked : undefined;
  const balancers = isDeleting(cluster) || passing ? [] : balancerSources(cluster, provider);
  // The cluster's own count even while their resources are being made again.
  const own = passing ? wantedBalancers(cluster, provider) : [];
  const callers = [...asked, ...own].map(({ spec }) => spec);
  const seen: Seen = { cluster, provider, groups, machines, balancers, callers, passing };
  const mayBeDone = isDeleting(cluster) && machines.length === 0;
  if (decide(seen).steps.length === 0 && !mayBeDone) return seen;

  seen.groups = (await clouds.fetch(provider, owner, ["groups"])).groups;
  // A restored manager knows nothing of later Services until their cluster answers, and must not shut them off.
  const hasNodePorts = seen.groups.some(({ rules }) => rules.some(({ ports }) => ports && isNodePort(ports.first)));
  if (hasNodePorts && !isDeleting(cluster)) {
    const { loadBalancers } = await clouds.balancerBackend(provider, driverBalancerKind(cluster));
    const tags = { installation: clouds.installation, cluster: clusterId(cluster) };
    seen.callers = [...callers, ...(await loadBalancers.list(tags))];
  }
  const ids = chosenIds(seen);
  for (const machine of machines) {
    if (!isWhole(ids) || misplaced(machine.ports, machine.role, ids).length === 0) continue;
    signal.throwIfAborted();
    machine.ports = (await clouds.fetch(provider, machine.id, ["ports", "servers"])).ports;
  }
  return seen;
}

function balancerSources(cluster: Cluster, { metadata, status }: Provider): Source[] {
  const name = driverBalancerKind(cluster);
  if (!name) return ["balancers"];
  const kind = status?.balancerKinds?.find((offered) => offered.name === name);
  if (kind) return kind.ranges.length > 0 ? kind.ranges.map((range) => ({ range })) : ["balancers"];
  const cause = `the Provider ${metadata.name} no longer has the kind of load balancer "${name}"`;
  throw new NotYet(stalled("NoBalancerKind", `${cause}. Put it back.`));
}

async function act({ clouds }: Context, step: GroupStep, { cluster, provider }: Seen): Promise<unknown> {
  const cloud = await clouds.open(provider);
  switch (step.do) {
    case "create-group":
      return cloud.securityGroups.create({
        name: partName(cluster.metadata.name, step.name),
        tags: { ...clouds.tags(cluster, groupsOwner(cluster)), group: step.name },
      });
    case "set-rules":
      return cloud.securityGroups.setRules(step.id, step.rules);
    case "set-port-groups":
      return cloud.compute.setPortGroups(step.id, step.groups);
    default:
      return remove(cloud, step);
  }
}
