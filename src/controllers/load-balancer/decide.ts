import type { Cluster } from "../../api/cluster.js";
import { everybody, type LoadBalancer, passesThrough } from "../../api/load-balancer.js";
import type { Machine } from "../../api/machine.js";
import { type Provider, pollMs } from "../../api/provider.js";
import { stalled, waiting } from "../../domain/reasons/index.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { ready, released } from "../../kube/objects/conditions.js";
import { sameJson } from "../../kube/objects/merge-patch.js";
import { isDeleting } from "../../kube/objects/objects.js";
import type { Balancer, BalancerSettings, Member, Port } from "../../providers/drivers.js";
import type { Owned } from "../clouds.js";
import { type Removal, removalSteps } from "../removal.js";
import { decideRoutes, type RoutesStep, type SeenRoutes } from "./direct.js";
import { askingMembers, maySoonPass, sorted, workerMembers } from "./members.js";
import { type Callers, sameSettings, wantedSettings } from "./settings.js";

export interface SeenBalancer {
  now: number;
  resource: LoadBalancer;
  cluster: Cluster;
  provider: Provider;
  /** The cluster's machines of its role. */
  machines: Machine[];
  callers: Callers;
  /** Another LoadBalancer has the same ID, as a create with an unknown outcome can leave for a moment. */
  hasTwin: boolean;
  owned: Owned;
  /** Only for one that is `direct`. */
  direct?: SeenRoutes;
}

export type BalancerStep = { say?: string } & (
  | { do: "reserve-address"; address?: string }
  | { do: "create-balancer"; portId: string; settings: BalancerSettings }
  | { do: "configure"; id: string; settings: BalancerSettings }
  | { do: "create-record"; name: string; address: string }
  | { do: "set-members"; id: string; members: Member[] }
  | RoutesStep
  | Removal
);

/** The one port and balancer that count, should a create with an unknown outcome have made two. */
export function chosen(seen: SeenBalancer): { address?: string; port?: Port; balancer?: Balancer } {
  const { resource, cluster, owned } = seen;
  const { role } = resource.spec;
  const endpoint = role === "worker" ? undefined : cluster.status?.endpoints?.[role === "control-plane" ? "api" : role];
  const promised = resource.status?.address ?? endpoint?.address;
  const inUse = owned.ports.find(({ id }) => id === owned.balancers[0]?.portId);
  // A restored manager may remember the address of an earlier Service of this name.
  const isStale = resource.spec.service && inUse && !owned.ports.some((port) => port.address === promised);
  const address = (isStale ? undefined : promised) ?? (inUse ?? owned.ports[0])?.address;
  const port = owned.ports.find((candidate) => candidate.address === address);
  return {
    address,
    port,
    balancer: owned.balancers.find((one) => one.portId === port?.id && isOfUse(one)),
  };
}

/** A cloud's `failed` is about its last change. The load balancer may go on serving for months. */
function isOfUse({ state, members }: Balancer): boolean {
  return state !== "failed" || members.some(({ healthy }) => healthy);
}

export function decide(seen: SeenBalancer): Decision<BalancerStep> {
  const { resource, cluster, provider, machines, owned } = seen;
  if (isDeleting(resource)) {
    // While its cluster lives, the Cluster makes its own three again, and they find all that they had by their tags.
    const isOver = isDeleting(cluster) || (resource.spec.service && !seen.hasTwin);
    const steps = isOver ? removalSteps(owned) : [];
    return steps.length > 0 ? take(...steps) : rest(released);
  }

  const { address, port, balancer } = chosen(seen);
  const { hostnames } = resource.spec;
  const strays = removalSteps({
    records: owned.records.filter((record) => record.address !== address || !hostnames.includes(record.name)),
    balancers: owned.balancers.filter((other) => other !== balancer),
    ports: owned.ports.filter((other) => other !== port),
  });
  if (strays.length > 0) return take(...strays);
  if (!port) return take({ do: "reserve-address", address });
  if (resource.spec.direct)
    return seen.direct ? decideRoutes(seen, seen.direct, port.address) : rest(ready("it has its address"));
  const wanted = wantedSettings(resource, seen.callers, balancer);
  const settings = passesThrough(cluster, provider) ? { ...wanted, allowedSources: [everybody] } : wanted;
  if (!balancer)
    return take({
      do: "create-balancer",
      portId: port.id,
      settings,
      say: `created a load balancer at ${port.address}`,
    });

  const soonMs = pollMs(provider) / 8;
  if (balancer.state === "busy") {
    const advice = `Ask the cloud's operators to release or delete the load balancer ${balancer.id}`;
    return rest({
      ...waiting("Busy", "waiting for the cloud to finish the last change", soonMs),
      transient: true,
      advice,
    });
  }
  if (balancer.state === "failed") {
    const cause = `the load balancer ${balancer.id} has failed and takes no change, but it still carries traffic`;
    const wayOut =
      "Have the cloud's operators fail it over, or delete it at a quiet time: it is made again at its address";
    return rest(stalled("BalancerFailed", `${cause}. ${wayOut}`));
  }
  if (!sameSettings(settings, balancer)) return take({ do: "configure", id: balancer.id, settings });
  const members = (resource.spec.service ? workerMembers : askingMembers)(machines, balancer.members);
  if (!sameJson(members, sorted(balancer.members))) return take({ do: "set-members", id: balancer.id, members });

  const unnamed = hostnames.filter((hostname) => !owned.records.some((record) => record.name === hostname));
  const [name] = unnamed;
  if (name && !provider.status?.manualDns)
    return take({ do: "create-record", name, address: port.address, say: `pointed ${name} at ${port.address}` });

  const healthy = balancer.members.filter((member) => member.healthy).length;
  const awaited = machines.some((machine) =>
    resource.spec.service ? machine.spec.retire : maySoonPass(machine, balancer.members, seen.now),
  );
  const byHand = name ? `; the cloud has no DNS, so point ${unnamed.join(" and ")} at ${port.address} in your own` : "";
  return rest(
    ready(
      `${healthy} of ${members.length} members are healthy${byHand}`,
      awaited && healthy < members.length ? soonMs : undefined,
    ),
  );
}
