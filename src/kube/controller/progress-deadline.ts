// The end that every wait has, whatever controller it is in. It works as a Deployment's progress deadline does.
import { formatDuration } from "../../time.js";
import { type Condition, type Conditions, readiness } from "../objects/conditions.js";
import { timestamp } from "../objects/objects.js";

export const defaultProgressDeadlineMs = 15 * 60_000;

/** Where an object stands at the end of a pass. */
export interface Pass {
  key: string;
  generation: number | undefined;
  /** Its controller's last report. */
  stored: Conditions;
  now: number;
}

/** What has happened to one object since it last had nothing to wait for. */
interface History {
  generation: number | undefined;
  /** Each stage that it has been at, with the least that was left to do there. */
  stages: Map<string, number>;
  progressAt: number;
  /** When a pass last ended without a step. */
  waitedAt: number;
}

/**
 * Turns a wait, or a loop of steps, into a stall once it has made no progress for too long. Progress is a stage that the
 * object has not been at before, or less left to do than ever at that stage, so going round in circles is none. Nothing
 * else changes: the controller goes on trying, and the stall ends with the wait.
 *
 * The history is in memory, since a busy fleet does not write every wait. A new process goes on from the stored report.
 */
export class ProgressDeadlines {
  readonly #histories = new Map<string, History>();

  /** The condition to report for a pass that took no step. */
  afterWait(pass: Pass, condition: Condition): Condition {
    if (condition.state !== "waiting" || condition.progressDeadlineMs === Infinity) {
      this.forget(pass.key);
      return condition;
    }
    const history = this.#note(pass, condition);
    history.waitedAt = pass.now;
    return heldToDeadline(condition, history.progressAt, pass.now);
  }

  /** The stall to report, if the passes over this object have only repeated their steps for too long. */
  afterSteps(pass: Pass, steps: string): Condition | undefined {
    const message = `it keeps taking the same steps, which change nothing: ${steps}`;
    const loop: Condition = { state: "waiting", reason: "Progressing", message };
    const { progressAt, waitedAt } = this.#note(pass, loop);
    const condition = heldToDeadline(loop, Math.max(progressAt, waitedAt), pass.now);
    return condition.state === "stalled" ? condition : undefined;
  }

  forget(key: string): void {
    this.#histories.delete(key);
  }

  #note(pass: Pass, condition: Condition): History {
    const { key, generation, stored, now } = pass;
    const known = this.#histories.get(key);
    const history = known && known.generation === generation ? known : storedHistory(pass, condition.advice);
    this.#histories.set(key, history);
    const [stage, left] = measure(condition);
    if (left < (history.stages.get(stage) ?? Infinity)) {
      history.stages.set(stage, left);
      history.progressAt = now;
    }
    // Another shard may have had the object meanwhile, and brought it to Ready.
    history.progressAt = Math.max(history.progressAt, readiness(stored)?.since ?? 0);
    return history;
  }
}

function storedHistory({ generation, stored }: Pass, advice: string | undefined): History {
  const history: History = { generation, stages: new Map(), progressAt: 0, waitedAt: 0 };
  const last = stored.conditions?.find(({ lastUpdateTime }) => lastUpdateTime);
  if (!last || stored.observedGeneration !== generation) return history;
  const message = last.message.replace(/^for over \S+: /, "").replace(`. ${advice}`, "");
  return {
    ...history,
    stages: new Map([measure({ ...last, message })]),
    progressAt: Date.parse(String(last.lastUpdateTime)),
  };
}

const times = /\d{4}-\d\d-\d\dT[\d:.]+Z?|\b\d\d:\d\d(:\d\d)?\b|(?<![\w.-])(\d+(\.\d+)?(ms|[smhd]))+\b/g;
const uuids = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g;
/** `3` or `3 of 5`, but no digits of a name, a version or an address. */
const counts = /(?<![\w./-])(\d+)(?: of (\d+))?(?![\w/-]|\.\d)/g;

/** A wait's stage is its words without their times, IDs and counts. The counts tell how much is left to do. */
function measure({ reason, message }: Pick<Condition, "reason" | "message">): [stage: string, left: number] {
  // Errors are worded in any number of ways, and another error is no progress.
  if (reason === "Retrying") return [reason, 0];
  let left = 0;
  const words = message
    .replace(times, "")
    .replace(uuids, "")
    .replace(counts, (_, count: string, total?: string) => {
      left += total ? Math.max(Number(total) - Number(count), 0) : Number(count);
      return "";
    });
  return [`${reason} ${words}`, left];
}

function heldToDeadline(condition: Condition, progressAt: number, now: number): Condition {
  const { message, advice, againMs = Infinity, progressDeadlineMs = defaultProgressDeadlineMs } = condition;
  const lastUpdateTime = timestamp(progressAt);
  const leftMs = Date.parse(lastUpdateTime) + progressDeadlineMs - now;
  if (leftMs > 0) return { ...condition, lastUpdateTime, againMs: Math.min(againMs, leftMs) };
  const overdue = `for over ${formatDuration(progressDeadlineMs)}: ${message}${advice ? `. ${advice}` : ""}`;
  return { ...condition, lastUpdateTime, state: "stalled", message: overdue };
}
