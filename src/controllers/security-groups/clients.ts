import type { LoadBalancer } from "../../api/load-balancer.js";
import type { GroupName } from "../../domain/security-groups.js";
import type { Rule } from "../../providers/drivers.js";
import { type CalledPorts, isNodePort } from "./node-ports.js";

/**
 * Where load balancers pass their clients' addresses through, these rules are all that keeps others out. So each names
 * exactly one load balancer's port. `called` has the ports of the cloud's load balancers too: one that has not said whom
 * it admits, as after a restore of the manager, keeps the rules that it has.
 */
export function clientRules(group: GroupName, balancers: LoadBalancer[], called: CalledPorts[], held: Rule[]): Rule[] {
  const said = balancers.filter(({ spec, status }) => spec.role === group && status?.allowedSources);
  const wanted = said.flatMap(({ spec, status }) =>
    memberPorts(spec).flatMap((port) =>
      (status?.allowedSources ?? []).map(
        (range): Rule => ({ from: { range }, protocol: "tcp", ports: { first: port, last: port } }),
      ),
    ),
  );
  const known = said.flatMap(({ spec }) => memberPorts(spec));
  const untold = called
    .filter(({ role = "worker" }) => role === group)
    .flatMap(memberPorts)
    .filter((port) => !known.includes(port) && (group !== "worker" || isNodePort(port)));
  const kept = held.filter(
    ({ from, protocol, ports }) =>
      typeof from === "object" &&
      "range" in from &&
      protocol === "tcp" &&
      untold.some((port) => ports?.first === port && ports.last === port),
  );
  return [...wanted, ...kept];
}

function memberPorts({ listeners }: CalledPorts): number[] {
  return [...new Set(listeners.flatMap(({ port, memberPort = port }) => memberPort ?? []))];
}
