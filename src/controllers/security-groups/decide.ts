import type { Cluster } from "../../api/cluster.js";
import type { LoadBalancer } from "../../api/load-balancer.js";
import type { Role } from "../../api/names.js";
import { expecting } from "../../domain/reasons/index.js";
import {
  type GroupIds,
  type GroupName,
  groupNames,
  groupsOfRole,
  isWhole,
  wantedRules,
} from "../../domain/security-groups.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { ready } from "../../kube/objects/conditions.js";
import { isDeleting } from "../../kube/objects/objects.js";
import type { Port, Rule, SecurityGroup, Source } from "../../providers/drivers.js";
import { type Removal, removalSteps } from "../removal.js";
import { sameItems } from "../same-items.js";
import { clientRules } from "./clients.js";
import { type CalledPorts, calledNodePorts } from "./node-ports.js";

export interface SeenGroups {
  cluster: Cluster;
  groups: SecurityGroup[];
  machines: { role: Role; ports: Port[] }[];
  /** The sources that its load balancers call from. */
  balancers: Source[];
  /** Its load balancers, as they are asked for or stand in the cloud. */
  callers: CalledPorts[];
  /** Its load balancers, if they pass their clients' addresses through. */
  passing?: LoadBalancer[];
}

export type GroupStep = { say?: string } & (
  | { do: "create-group"; name: GroupName }
  | { do: "set-rules"; id: string; rules: Rule[] }
  | { do: "set-port-groups"; id: string; groups: string[] }
  | Removal
);

/** The group that counts under each name, should a create with an unknown outcome have made two. */
export function chosenIds({ cluster, groups }: SeenGroups): Partial<GroupIds> {
  const chosen = (name: GroupName): string | undefined => {
    const ids = groups.filter(({ tags }) => tags.group === name).map(({ id }) => id);
    return ids.find((id) => id === cluster.status?.securityGroups?.ids?.[name]) ?? ids.sort()[0];
  };
  return Object.fromEntries(groupNames.map((name) => [name, chosen(name)]));
}

/** Groups, then their rules, then the ports in them, so that no port is ever in a group that shuts it off. */
export function decide(seen: SeenGroups): Decision<GroupStep> {
  const { cluster, groups, machines } = seen;
  if (isDeleting(cluster)) {
    if (machines.length > 0) return rest(expecting("InUse", "waiting for the machines to be deleted"));
    return groups.length > 0 ? take(...removalSteps({ groups })) : rest(ready("none is left"));
  }

  const ids = chosenIds(seen);
  if (!isWhole(ids))
    return take(...groupNames.flatMap((name) => (ids[name] ? [] : { do: "create-group" as const, name })));

  const nodePorts = calledNodePorts(seen.callers);
  const { addons, endpoints } = cluster.status ?? {};
  const fixed = wantedRules(
    ids,
    seen.balancers,
    nodePorts,
    addons?.ingressBalancer?.healthPort,
    endpoints?.etcd?.direct,
  );
  const rules = groupNames.flatMap((name): GroupStep[] => {
    const group = groups.find(({ id }) => id === ids[name]);
    if (!group) return [];
    const wanted = [
      ...fixed[name],
      ...(seen.passing ? clientRules(name, seen.passing, seen.callers, group.rules) : []),
    ];
    if (sameItems(group.rules, wanted)) return [];
    const say = group.rules.length > 0 ? `set the rules of the security group ${group.name}` : undefined;
    return [{ do: "set-rules", id: group.id, rules: wanted, say }];
  });
  const places = machines.flatMap(({ role, ports }) =>
    misplaced(ports, role, ids).map(
      ({ id, name }): GroupStep => ({
        do: "set-port-groups",
        id,
        groups: groupsOfRole(role, ids),
        say: `put the port ${name} in its security groups`,
      }),
    ),
  );
  const duplicates = removalSteps({ groups: groups.filter(({ id }) => !Object.values(ids).includes(id)) });
  const steps = [...rules, ...places, ...duplicates];
  return steps.length > 0 ? take(...steps) : rest(ready("their rules are in force"));
}

export function misplaced(ports: Port[], role: Role, ids: GroupIds): Port[] {
  return ports.filter(({ groups }) => !sameItems(groups, groupsOfRole(role, ids)));
}
