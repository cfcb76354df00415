import type { Role } from "../../api/names.js";
import type { PortRange } from "../../domain/security-groups.js";
import type { BalancerSettings } from "../../providers/drivers.js";

export interface CalledPorts {
  /** The cloud's lists do not say. */
  role?: Role;
  listeners: { port?: number; memberPort?: number }[];
  healthCheck: Pick<BalancerSettings["healthCheck"], "port">;
}

/** Each range is a rule for each source, and a project's quota of rules is small. */
const mostRanges = 8;

export const isNodePort = (port: number): boolean => port >= 30_000 && port <= 32_767;

/** The node ports that these load balancers call. Where that takes too many ranges, the narrowest gaps are filled. */
export function calledNodePorts(balancers: CalledPorts[]): PortRange[] {
  const called = balancers.flatMap(({ listeners, healthCheck }) => [
    ...listeners.map(({ memberPort = 0 }) => memberPort),
    healthCheck.port,
  ]);
  const ports = [...new Set(called.filter(isNodePort))].sort((a, b) => a - b);
  const firsts = ports
    .map((port, index) => ({ port, gap: port - (ports[index - 1] ?? 0) }))
    .filter(({ gap }) => gap > 1)
    .sort((a, b) => b.gap - a.gap)
    .slice(0, mostRanges)
    .map(({ port }) => port)
    .sort((a, b) => a - b);
  return firsts.map((first, index) => ({
    first,
    last: ports.findLast((port) => port < (firsts[index + 1] ?? Infinity)) ?? first,
  }));
}
