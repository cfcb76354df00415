// The end that every wait has, whatever controller it is in. It works as a Deployment's progress deadline does.
import { formatDuration } from "../../time.js";
import type { Condition, Conditions } from "../objects/conditions.js";
import { timestamp } from "../objects/objects.js";

export const defaultProgressDeadlineMs = 15 * 60_000;

/**
 * Turns a wait into a stall once it has said the same for too long. Nothing else changes: the controller goes on
 * trying, and the stall ends with the wait.
 */
export function withProgressDeadline(
  condition: Condition,
  stored: Conditions,
  generation: number | undefined,
  now: number,
): Condition {
  const { state, reason, message, advice, againMs = Infinity } = condition;
  const deadlineMs = condition.progressDeadlineMs ?? defaultProgressDeadlineMs;
  if (state !== "waiting" || deadlineMs === Infinity) return condition;

  const overdue = `for over ${formatDuration(deadlineMs)}: ${message}${advice ? `. ${advice}` : ""}`;
  const last = stored.conditions?.find(({ status }) => status === "True");
  // Errors quote times and request IDs, so another wording of one is no progress.
  const isSameWait =
    stored.observedGeneration === generation &&
    last?.reason === reason &&
    (reason === "Retrying" || last.message === message || last.message === overdue);
  const lastUpdateTime = (isSameWait && last.lastUpdateTime) || timestamp(now);
  const leftMs = Date.parse(lastUpdateTime) + deadlineMs - now;
  return leftMs > 0
    ? { ...condition, lastUpdateTime, againMs: Math.min(againMs, leftMs) }
    : { ...condition, lastUpdateTime, state: "stalled", message: overdue };
}
