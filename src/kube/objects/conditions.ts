import { isRecord } from "./merge-patch.js";
import { type KubeObject, timestamp } from "./objects.js";

export interface StoredCondition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason: string;
  message: string;
  observedGeneration?: number;
  lastTransitionTime: string;
  /** When a wait that has a deadline last made progress. Only the true condition has it. */
  lastUpdateTime?: string;
}

export interface Conditions {
  observedGeneration?: number;
  conditions?: StoredCondition[];
}

/** The state of an object at the end of a pass. */
export interface Condition {
  /**
   * `waiting` ends by itself, and `stalled` needs a person. The other two are never stored: `released` lets a deleted
   * object go, and `idle` removes the report of a controller that has nothing to tell.
   */
  state: "ready" | "waiting" | "stalled" | "released" | "idle";
  reason: string;
  message: string;
  /** When to look again, if no change comes first. */
  againMs?: number;
  /** It is routine and brief, so a busy fleet may put off writing it. */
  transient?: boolean;
  /** How long a wait may go without progress before it is reported as stalled. See `progress-deadline.ts`. */
  progressDeadlineMs?: number;
  /** What a person can do once that deadline has passed. */
  advice?: string;
  lastUpdateTime?: string;
}

export type Wait = Condition & { state: "waiting" | "stalled" };

export function ready(message: string, againMs?: number): Condition {
  return { state: "ready", reason: "Ready", message, againMs };
}

export const released: Condition = { state: "released", reason: "Deleted", message: "nothing is left" };

export const idle: Condition = { state: "idle", reason: "Idle", message: "there is nothing to tell" };

export function isCondition(value: unknown): value is Condition {
  return isRecord(value) && "state" in value && "reason" in value && "message" in value;
}

/** Thrown by an `observe` that cannot see what it needs. It is no error, so there is no backoff. */
export class NotYet extends Error {
  constructor(readonly condition: Wait) {
    super(condition.message);
  }
}

export const conditionOfState = { ready: "Ready", waiting: "Reconciling", stalled: "Stalled" } as const;

/** Exactly one of Ready, Reconciling and Stalled is true, and all three give the same reason. */
export function conditionsFor(condition: Condition, object: KubeObject, before: Conditions, now: number): Conditions {
  const observedGeneration = object.metadata.generation;
  const conditions = Object.entries(conditionOfState).map(([state, type]): StoredCondition => {
    const status = condition.state === state ? "True" : "False";
    const unchanged = before.conditions?.find((old) => old.type === type && old.status === status);
    const message = type === "Ready" || status === "True" ? condition.message : "";
    const lastTransitionTime = unchanged?.lastTransitionTime ?? timestamp(now);
    const progress = status === "True" && condition.lastUpdateTime && { lastUpdateTime: condition.lastUpdateTime };
    return { type, status, reason: condition.reason, message, observedGeneration, lastTransitionTime, ...progress };
  });
  return { observedGeneration, conditions };
}

/**
 * For an object that passes on the condition of one of its parts. The part's own controller keeps the deadline, unless it
 * has not reported at all.
 */
export function relayed(condition: Condition): Condition {
  return condition.reason === "Pending" ? condition : { ...condition, progressDeadlineMs: Infinity };
}

/**
 * The condition on an object's current spec, read back from its conditions, or from those of one part of its status.
 */
export function currentCondition(
  object: KubeObject & { status?: Conditions },
  ...part: [status?: Conditions]
): Condition & { state: keyof typeof conditionOfState } {
  // A part that has not reported yet is pending, whatever the object's own conditions say.
  const status = part.length > 0 ? part[0] : object.status;
  const holding = status?.conditions?.find((condition) => condition.status === "True");
  if (!holding || status?.observedGeneration !== object.metadata.generation) {
    return { state: "waiting", reason: "Pending", message: "waiting for its controller" };
  }
  const state = holding.type === "Ready" ? "ready" : holding.type === "Stalled" ? "stalled" : "waiting";
  return { state, reason: holding.reason, message: holding.message };
}

/** Whether the last report says Ready, whichever spec it is about, and since when it has said so. */
export function readiness(report: Conditions | undefined): { isReady: boolean; since: number } | undefined {
  const condition = report?.conditions?.find(({ type }) => type === "Ready");
  return condition && { isReady: condition.status === "True", since: Date.parse(condition.lastTransitionTime) };
}
