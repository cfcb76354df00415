import type { Cluster } from "../../api/cluster.js";
import type { Rollout } from "../../api/rollout.js";
import { expecting, stalled } from "../../domain/reasons/index.js";
import type { Standing } from "../../domain/rollout/cluster-state.js";
import type { SeenFleet } from "../../domain/rollout/observe.js";
import type { Hop } from "../../domain/rollout/route.js";
import { wavesOf } from "../../domain/rollout/waves.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { type Condition, readiness, ready } from "../../kube/objects/conditions.js";
import { keyOf, timestamp } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";

export type RolloutStep = { say?: string } & (
  | { do: "begin-cluster" | "continue-cluster"; cluster: Cluster; hop: Hop; wave: number }
  | { do: "soak" | "next-wave" | "finish" | "pin-edition"; status: Rollout["status"] | { soakingSince: null } }
);

/** A fleet changes all the time while it rolls, so it is looked at by the clock rather than on each change. */
const againMs = 1000;

export function decide(seen: SeenFleet): Decision<RolloutStep> {
  const { rollout, standings, now } = seen;
  const { name } = rollout.metadata;
  const finish = take<RolloutStep>({ do: "finish", status: { ...progressOf(seen), finishedAt: timestamp(now) } });
  if (rollout.spec.aborted) return finish;

  const halt = haltOf(seen);
  if (halt) return rest(halt);
  if (standings.every(({ is }) => is === "done" || is === "failed" || is === "skipped")) return finish;
  if (rollout.spec.paused) return rest(expecting("Paused", `paused. Run: sendan fleet resume ${name}`, againMs));
  const steps = hopsOf(seen);
  return steps.length > 0 ? take(...steps) : endOfWave(seen);
}

function haltOf({ rollout, standings }: SeenFleet): Condition | undefined {
  const { canary, failureBudget } = rollout.spec;
  const failed = standings.filter(({ is }) => is === "failed");
  const canaryFailed = canary > 0 && (rollout.status?.wave ?? 1) === 1 && failed.length > 0;
  if (!canaryFailed && failed.length <= failureBudget) return undefined;
  const cause = canaryFailed
    ? "a canary has failed"
    : `${failed.length} have failed, and the budget is ${failureBudget}`;
  const named = troubles(standings, "failed")
    .slice(0, 5)
    .map(({ cluster, cause }) => `${cluster}: ${cause}`);
  const raise = canaryFailed
    ? ""
    : `raise the budget (sendan fleet resume ${rollout.metadata.name} --failure-budget N), `;
  return stalled("Halted", [`halted: ${cause}.`, ...named, `Mend them, ${raise}or abort.`].join("\n"), againMs);
}

/** Clusters that are part of the way go before new ones. */
function hopsOf({ rollout, standings }: SeenFleet): RolloutStep[] {
  const { spec, status } = rollout;
  const current = status?.wave ?? 1;
  const wave = wavesOf(rollout, standings)[current - 1];
  const room = wave && !status?.soakingSince ? wave.size - wave.done - wave.failed - wave.upgrading : 0;
  const movable = standings.filter((standing) => "hop" in standing);
  const begun = movable.filter(({ wave }) => wave !== undefined);
  const fresh = movable.filter(({ wave, mayBeCanary }) => !wave && (mayBeCanary || current > 1 || spec.canary === 0));
  const slots = spec.maxAtOnce - standings.filter(({ is }) => is === "upgrading").length;
  return [...begun, ...fresh.slice(0, room)].slice(0, Math.max(slots, 0)).map(({ cluster, hop, wave }) => ({
    do: wave ? "continue-cluster" : "begin-cluster",
    cluster,
    hop,
    wave: current,
    say: `${keyOf(cluster.metadata)} goes to ${hop.image ?? hop.version ?? (hop.edition ? `the edition ${hop.edition}` : `revision ${hop.bootstrapRevision}`)}`,
  }));
}

function endOfWave({ rollout, standings, now }: SeenFleet): Decision<RolloutStep> {
  const { wave: current = 1, soakingSince } = rollout.status ?? {};
  const waves = wavesOf(rollout, standings);
  const { size = 0, done = 0, failed = 0, upgrading = 0 } = waves[current - 1] ?? {};
  const title = `wave ${current} of ${waves.length}`;
  const isCanary = current === 1 && rollout.spec.canary > 0;
  const toCome = standings.filter(
    ({ is, wave, mayBeCanary }) => !wave && is !== "skipped" && (mayBeCanary || !isCanary),
  );
  if (isCanary && done + upgrading + toCome.length === 0) {
    return rest(stalled("NoCanary", "no cluster that can be upgraded matches spec.canarySelector", againMs));
  }
  // One that has stopped between two minor versions goes on in a later wave.
  const isParked = ({ is, wave }: Standing): boolean => wave === current && (is === "waiting" || is === "skipped");
  const parked = isCanary ? 0 : standings.filter(isParked).length;
  const hasRoom = !soakingSince && done + failed + parked < size && toCome.length > 0;
  if (current >= waves.length || upgrading > parked || hasRoom) {
    const [held] = standings.some(({ is }) => is === "upgrading") ? [] : troubles(standings, "waiting");
    const cause = held ? `; waiting for ${held.cluster}: ${held.cause}` : "";
    return rest(expecting("Rolling", `${title}: ${done} of ${size} done${cause}`, againMs));
  }
  if (!soakingSince) return take({ do: "soak", status: { soakingSince: timestamp(now) }, say: `${title} is done` });
  // A canary has to stay Ready for the whole soak.
  const canaries = standings.filter(({ is, wave }) => isCanary && is === "done" && wave === current);
  const steadySince = Math.max(
    Date.parse(soakingSince),
    ...canaries.map(({ cluster }) => readiness(cluster.status)?.since ?? 0),
  );
  const until = steadySince + parseDuration(rollout.spec.soak);
  if (now < until)
    return rest(expecting("Soaking", `${title} is done, and is watched until ${timestamp(until)}`, againMs));
  return take({ do: "next-wave", status: { wave: current + 1, soakingSince: null }, say: `began wave ${current + 1}` });
}

function troubles(standings: Standing[], is: "failed" | "skipped" | "waiting"): { cluster: string; cause: string }[] {
  return standings.flatMap((standing) =>
    standing.is === is ? { cluster: keyOf(standing.cluster.metadata), cause: standing.cause.slice(0, 300) } : [],
  );
}

export function progressOf({ rollout, standings }: SeenFleet): NonNullable<Rollout["status"]> {
  return {
    wave: rollout.status?.wave ?? 1,
    waves: wavesOf(rollout, standings),
    progress: `${standings.filter(({ is }) => is === "done").length}/${standings.length}`,
    failed: troubles(standings, "failed").slice(0, 50),
    skipped: troubles(standings, "skipped").slice(0, 50),
  };
}

/** An ended Rollout is a record. It says what it said when it ended, whatever has become of its clusters. */
export function epitaphOf({ spec, status = {} }: Rollout): Condition {
  const { progress, failed = [], skipped = [] } = status;
  const left = [...failed, ...skipped].slice(0, 3).map(({ cluster, cause }) => `; ${cluster}: ${cause}`);
  const condition = ready(`${spec.aborted ? "aborted with " : ""}${progress} clusters done${left.join("")}`);
  return { ...condition, reason: spec.aborted ? "Aborted" : "Finished" };
}
