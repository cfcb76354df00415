import type { Health } from "../../api/machine.js";
import { taints } from "../../api/names.js";
import type { EtcdMember } from "../../workload-cluster/workload-cluster.js";
import type { SeenMachine } from "./observe.js";

export function ownEtcdMember({ etcd, machine }: SeenMachine): EtcdMember | undefined {
  return etcd?.members.find((member) => member.address === machine.status?.address);
}

/** Whether the cluster has ever counted on this machine. Until then its server can be made again, or thrown away. */
export function hasJoined(seen: SeenMachine): boolean {
  const { spec, status } = seen.machine;
  return Boolean(status?.joined || spec.adopted || seen.node || ownEtcdMember(seen)?.learner === false);
}

/** Whether the cloud confirms that nothing runs. "Not found" is not believed of a machine that still answers. */
export function isOff({ server, answersThoughGone }: SeenMachine): boolean {
  return server ? server.state === "stopped" || server.state === "failed" : !answersThoughGone;
}

/**
 * A kubelet relieves pressure by evicting pods, and then reports it for five minutes more. Only pressure that outlasts
 * that by far is the machine's own fault.
 */
const pressureGraceMs = 10 * 60_000;

/** A machine that has never served gets no grace period. */
function pressureGraceLeftMs({ machine, node, now }: SeenMachine): number {
  return node?.pressure && machine.status?.served ? node.pressure.since + pressureGraceMs - now : 0;
}

/** What is wrong with its Node. */
export function nodeFault(seen: SeenMachine): string | undefined {
  const { fault, pressure } = seen.node ?? {};
  return fault ?? (pressure && pressureGraceLeftMs(seen) <= 0 ? `its Node reports ${pressure.type}` : undefined);
}

/** The machine's health, and the reason in words. */
export function assessHealth(seen: SeenMachine): { health: Health; why: string; changesInMs?: number } {
  const { machine, server, balancer, unreachable } = seen;
  if (isOff(seen) && (hasJoined(seen) || server?.state === "stopped")) {
    const off =
      server?.state === "failed" && server.fault ? `its server failed: ${server.fault}` : "its server is powered off";
    return { health: "dead", why: server ? off : "its server is gone" };
  }
  const fault = firstFault(seen);
  const pressure = seen.node?.pressure?.type;
  if (!fault && pressure)
    return { health: "healthy", why: `healthy, but reports ${pressure}`, changesInMs: pressureGraceLeftMs(seen) };
  if (!fault) return { health: "healthy", why: "healthy" };
  if (!machine.status?.served) return { health: "starting", why: fault };
  // With the API away, only a load balancer's own checks still say anything about a machine.
  const blind = unreachable ? !(machine.spec.role === "control-plane" && balancer?.member?.healthy === false) : false;
  const unreported = machine.spec.role !== "worker" && !balancer?.member;
  return { health: blind || unreported ? "unknown" : "unhealthy", why: fault };
}

function firstFault(seen: SeenMachine): string | undefined {
  const { machine, node, balancer, unreachable } = seen;
  const { role } = machine.spec;
  if (role !== "etcd") {
    const isStarting = role === "control-plane" && !machine.status?.served && balancer?.member?.healthy === false;
    if (unreachable && isStarting) return "its API server has not started yet";
    if (unreachable) return `the cluster's API does not answer: ${unreachable}`;
    if (!node) return machine.status?.joined ? "its Node is gone" : "its kubelet has not joined";
    const fault = nodeFault(seen);
    if (fault) return fault;
    if (node.taints.includes(taints.joining)) return "its Node is not yet open to pods";
  }
  if (role === "worker") return undefined;
  if (!balancer?.member) return "it is not in its load balancer";
  return balancer.member.healthy ? undefined : "it does not pass its load balancer's check";
}
