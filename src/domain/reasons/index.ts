// How a controller says that an object is not Ready. A new reason must first be explained in one of the two lists.
import type { Condition, Wait } from "../../kube/objects/conditions.js";
import type { stallReasons } from "./stalled.js";
import type { waitReasons } from "./waiting.js";

export interface Explanation {
  cause: string;
  wayOut: string;
}

export type StallReason = keyof typeof stallReasons;
export type WaitReason = keyof typeof waitReasons;

/** A wait that should end by itself. If it makes no progress, it is reported as stalled. */
export function waiting(reason: WaitReason, message: string, againMs?: number): Wait {
  return { state: "waiting", reason, message, againMs };
}

/** A wait that needs no progress deadline: it has an end of its own, a person chose it, or another report covers it. */
export function expecting(reason: WaitReason, message: string, againMs?: number): Wait {
  return { ...waiting(reason, message, againMs), progressDeadlineMs: Infinity };
}

export function stalled(reason: StallReason, message: string, againMs?: number): Wait {
  return { state: "stalled", reason, message, againMs };
}

/** As a comparison of strings, but a reason that does not exist fails the type check. */
export function hasReason(condition: Condition | undefined, reason: StallReason | WaitReason): boolean {
  return condition?.reason === reason;
}
