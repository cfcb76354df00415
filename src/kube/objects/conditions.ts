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

/** How an object stands at the end of a pass. */
export interface Condition {
  /** `waiting` ends by itself, `stalled` needs a person, and `released` lets a deleted object go. */
  state: "ready" | "waiting" | "stalled" | "released";
  reason: string;
  message: string;
  /** When to look again, if no change comes first. */
  againMs?: number;
  /** It is routine, and will not hold for long, so a busy fleet need not hear of it. */
  fleeting?: boolean;
  /** How long a wait may go without progress before it is reported as stalled. See `progress-deadline.ts`. */
  progressDeadlineMs?: number;
  /** What a person can do once that deadline has passed. */
  advice?: string;
  lastUpdateTime?: string;
}

export function ready(message: string, againMs?: number): Condition {
  return { state: "ready", reason: "Ready", message, againMs };
}

export function waiting(reason: string, message: string, againMs?: number): Condition {
  return { state: "waiting", reason, message, againMs };
}

/** A wait that needs no progress deadline: it has an end of its own, a person chose it, or another report covers it. */
export function expecting(reason: string, message: string, againMs?: number): Condition {
  return { ...waiting(reason, message, againMs), progressDeadlineMs: Infinity };
}

export function stalled(reason: string, message: string, againMs?: number): Condition {
  return { state: "stalled", reason, message, againMs };
}

export const released: Condition = { state: "released", reason: "Deleted", message: "nothing is left" };

/** Thrown by a step that learns, by trying, that it has to wait or is stalled. It is no error, so there is no backoff. */
export class NotYet extends Error {
  constructor(readonly condition: Condition) {
    super(condition.message);
  }
}

const conditionOfState = { ready: "Ready", waiting: "Reconciling", stalled: "Stalled" } as const;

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

/** The condition on an object's current spec, read back from its conditions, or from those of one part of its status. */
export function currentCondition(
  object: KubeObject & { status?: Conditions },
  ...part: [status?: Conditions]
): Condition {
  // A part that has not reported yet is pending, whatever the object's own conditions say.
  const status = part.length > 0 ? part[0] : object.status;
  const holding = status?.conditions?.find((condition) => condition.status === "True");
  if (!holding || status?.observedGeneration !== object.metadata.generation) {
    return waiting("Pending", "waiting for its controller");
  }
  const state = holding.type === "Ready" ? "ready" : holding.type === "Stalled" ? "stalled" : "waiting";
  return { state, reason: holding.reason, message: holding.message };
}
