import { ready, released, stalled, waiting } from "../../kube/conditions.js";
import { isDeleting } from "../../kube/objects.js";
import { type Decision, rest, take } from "../../kube/reconcile.js";
import { removalOf } from "../removal.js";
import { nextArrivalStep } from "./arrive.js";
import { healthOf } from "./health.js";
import { nextLeavingStep } from "./leave.js";
import type { SeenMachine } from "./observe.js";
import type { MachineStep } from "./steps.js";

/** A Machine goes only when its pool has retired it, or with its whole cluster. Deleting it merely asks for that. */
export function decide(seen: SeenMachine): Decision<MachineStep> {
  const { machine, cluster } = seen;
  const doubles = removalOf(seen.doubles);
  if (doubles.length > 0) return take(...doubles);
  if (isDeleting(cluster)) return discard(seen);
  // etcd and load balancers know a member by its address, so that is on record before the machine joins or leaves them.
  if (seen.port && !machine.status?.address && machine.spec.role !== "worker") return take({ do: "record-address" });
  if (seen.answersThoughGone) {
    return rest(
      stalled("CloudDisagrees", "the cloud has no such server, but it still answers. Check the Provider.", 2000),
    );
  }
  if (machine.spec.retire) {
    // Its spec already says that it is leaving.
    const { steps, verdict } = nextLeavingStep(seen) ?? discard(seen);
    return { steps, verdict: { ...verdict, fleeting: verdict.state === "waiting" } };
  }

  const { health, why } = healthOf(seen);
  if (health === "dead") return rest(waiting("Dead", why));
  const reason = health === "starting" ? "Starting" : "Unhealthy";
  return nextArrivalStep(seen) ?? rest(health === "healthy" ? ready(why) : waiting(reason, why));
}

function discard({ machine, server, port }: SeenMachine): Decision<MachineStep> {
  if (server) return take(...removalOf({ servers: [server] }));
  if (port) return take(...removalOf({ ports: [port] }));
  return rest(isDeleting(machine) ? released : waiting("Retired", "waiting to be deleted"));
}
