import { stalled, waiting } from "../../domain/reasons/index.js";
import { defaultProgressDeadlineMs } from "../../kube/controller/progress-deadline.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { type Condition, ready, released } from "../../kube/objects/conditions.js";
import { isDeleting } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import { removalSteps } from "../removal.js";
import { nextArrivalStep } from "./arrive.js";
import { assessHealth, hasJoined, isOff } from "./health.js";
import { nextFencingStep, nextLeavingStep } from "./leave.js";
import type { SeenMachine } from "./observe.js";
import type { MachineStep } from "./steps.js";

const advice = "Healing is off, so nothing replaces it. Run: sendan machine replace";

const restartPauseMs = 30_000;

/** A stopped etcd machine polls, since no watch tells it when the others lose their quorum. */
const quorumPollMs = 5000;

/** A Machine goes only when its pool has retired it, or with its whole cluster. Deleting it merely asks for that. */
export function decide(seen: SeenMachine): Decision<MachineStep> {
  const { machine, cluster } = seen;
  const duplicates = removalSteps(seen.duplicates);
  if (duplicates.length > 0) return take(...duplicates);
  if (isDeleting(cluster)) return discard(seen);
  // etcd and load balancers know a member by its address, so that is on record before the machine joins or leaves them.
  if (seen.port && !machine.status?.address && machine.spec.role !== "worker")
    return take({ do: "record-address", status: { address: seen.port.address } });
  if (seen.answersThoughGone) {
    return rest(
      stalled("CloudDisagrees", "the cloud has no such server, but it still answers. Check the Provider.", 2000),
    );
  }
  const switching = seen.mustBeFenced ? nextFencingStep(seen) : restart(seen);
  if (switching) return switching;
  if (machine.spec.retire) {
    // Its spec already shows that it is leaving, so a busy fleet need not write each of these waits.
    const { steps, condition } = nextLeavingStep(seen) ?? discard(seen);
    return { steps, condition: { ...condition, transient: condition.state === "waiting" } };
  }

  const { health, why, changesInMs } = assessHealth(seen);
  if (health === "dead") {
    const condition = waiting("Dead", why, seen.etcd && seen.server ? quorumPollMs : undefined);
    return rest(cluster.spec.healing.enabled ? condition : { ...condition, advice });
  }
  if (health === "healthy") return nextArrivalStep(seen) ?? rest(ready(why, changesInMs));
  return nextArrivalStep(seen) ?? rest(untilReplaced(seen, health === "starting" ? "Starting" : "Unhealthy", why));
}

/** Its pool ends this wait, by replacing it. So it is reported as stalled only well after that should have happened. */
function untilReplaced({ cluster }: SeenMachine, reason: "Starting" | "Unhealthy", why: string): Condition {
  const { enabled, joinWithin, unhealthyAfter } = cluster.spec.healing;
  const allowedMs = parseDuration(reason === "Starting" ? joinWithin : unhealthyAfter);
  const condition = waiting(reason, why);
  return enabled
    ? { ...condition, progressDeadlineMs: allowedMs + defaultProgressDeadlineMs }
    : { ...condition, advice };
}

/**
 * Other dead machines are replaced. Without a quorum no etcd member can be, and its disk holds the cluster's data, so
 * one that is only powered off is powered on again, even if it was on its way out.
 */
function restart(seen: SeenMachine): Decision<MachineStep> | undefined {
  const { machine, cluster, server, lacksQuorum, now } = seen;
  if (!server || !isOff(seen) || !lacksQuorum || !hasJoined(seen) || !cluster.spec.healing.enabled) return undefined;
  const leftMs = Date.parse(machine.status?.restartedAt ?? "") + restartPauseMs - now;
  if (leftMs > 0) return rest(waiting("Dead", "its server was started, and is powered off again", leftMs));
  return take({ do: "start-server", serverId: server.id, say: "powered it on, since etcd has no quorum without it" });
}

function discard({ machine, server, port }: SeenMachine): Decision<MachineStep> {
  if (server) return take(...removalSteps({ servers: [server] }));
  if (port) return take(...removalSteps({ ports: [port] }));
  return rest(isDeleting(machine) ? released : waiting("Retired", "waiting to be deleted"));
}
