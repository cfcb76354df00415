import { Failure, messageOf } from "../../errors.js";
import type { Clock } from "../../time.js";
import type { Store } from "../client/store.js";
import { ignore } from "../client/transport.js";
import {
  type Condition,
  type Conditions,
  conditionsFor,
  currentCondition,
  expecting,
  NotYet,
  waiting,
} from "../objects/conditions.js";
import { patchBetween, sameJson } from "../objects/merge-patch.js";
import { isDeleting, type Kind, type KubeObject, keyOf, refOf } from "../objects/objects.js";
import { withProgressDeadline } from "./progress-deadline.js";
import type { Watch } from "./watches.js";

/** One thing to do. It is safe to repeat. Once done it becomes an Event, if it has something to `say`. */
export interface Step {
  do: string;
  say?: string;
}

export interface Decision<S extends Step> {
  /** Done in order, after which the object gets another pass. */
  steps: S[];
  condition: Condition;
}

type Reported = KubeObject & { status?: Conditions };

/** A controller: observe, decide, act, report. It remembers nothing between passes. */
export interface Reconciler<T extends Reported, Seen, S extends Step> {
  kind: Kind<T>;
  /** Holds a deleted object until the condition is `released`. */
  finalizer?: string;
  /** For a second controller of a kind: the one field of the status under which it reports. */
  statusField?: string;
  /** Another process reports on these objects. */
  silent?: boolean;
  /** How long a pass may take. After that, the signal that `observe` and `act` are given asks them to stop. */
  deadlineMs?: number;
  /** Why no step may be taken, if so. The status is still kept current. */
  paused?(object: T): string | undefined;
  /** What wakes it, besides a change to the spec, labels or annotations of one of its own objects. */
  watches?: Watch[];
  observe(object: T, signal: AbortSignal): Seen | Promise<Seen>;
  decide(seen: Seen): Decision<S>;
  act(step: S, seen: Seen, signal: AbortSignal): Promise<unknown>;
  /** The status fields that this controller owns, apart from the conditions. `undefined` removes a field. */
  status?(seen: Seen): object | undefined;
  /** What in the object's status other controllers act on. The rest may lag in a busy fleet. The default is all fields. */
  decisive?(object: T): unknown;
  /** The least time between passes over one object, for a summary that every change in the fleet wakes. */
  gapMs?: number;
}

export type AnyReconciler = Reconciler<Reported, unknown, Step>;

export interface Runtime {
  store: Store;
  clock: Clock;
  /** Aborts when this process may no longer act. */
  signal?: AbortSignal;
  /** Whether a report that nothing waits for may be written now. If not, the object gets another pass later. */
  mayInform?(key: string): boolean;
}

/**
 * One pass over one object. Resolves to when the next is due, and rejects if it should be retried with backoff. It never
 * ends before its last step has, so that no two steps act on one object at a time.
 */
export async function reconcile<T extends Reported, Seen, S extends Step>(
  reconciler: Reconciler<T, Seen, S>,
  runtime: Runtime,
  key: string,
): Promise<number | undefined> {
  const { kind, finalizer } = reconciler;
  const { store } = runtime;
  let object = store.get(kind, refOf(key));
  if (!object) return undefined;
  if (finalizer && !object.metadata.finalizers?.includes(finalizer)) {
    if (isDeleting(object)) return undefined;
    object = await setFinalizers(store, kind, object, [...(object.metadata.finalizers ?? []), finalizer]);
  }

  const { signal, endDeadline } = startDeadline(reconciler, runtime, key);
  let fields: object = {};
  let condition: Condition;
  let failure: unknown;
  try {
    const seen = await reconciler.observe(object, signal);
    runtime.signal?.throwIfAborted();
    signal.throwIfAborted();
    const decision = reconciler.decide(seen);
    fields = reconciler.status?.(seen) ?? {};
    condition = decision.condition;
    const [next] = decision.steps;
    const pausedBy = next && reconciler.paused?.(object);
    if (pausedBy) {
      condition = heldBy(pausedBy, next);
    } else if (decision.steps.length > 0) {
      for (const step of decision.steps) {
        runtime.signal?.throwIfAborted();
        signal.throwIfAborted();
        await reconciler.act(step, seen, signal);
        if (step.say) store.record(object, { type: "Normal", reason: reasonOf(step), message: step.say });
      }
      // The next pass sees what the steps did, and reports that.
      return condition.againMs ?? 0;
    }
  } catch (thrown) {
    runtime.signal?.throwIfAborted();
    const error = signal.reason ?? thrown;
    condition = error instanceof NotYet ? error.condition : waiting("Retrying", messageOf(error));
    failure = error instanceof NotYet ? undefined : error;
  } finally {
    await endDeadline();
  }
  // The deadline has written to the status meanwhile.
  if (signal.aborted) object = store.get(kind, object.metadata) ?? object;

  if (condition.state === "released") {
    const others = object.metadata.finalizers?.filter((name) => name !== finalizer) ?? [];
    if (finalizer) await setFinalizers(store, kind, object, others).catch(ignore(404));
    return undefined;
  }
  const { againMs } = await conclude(reconciler, runtime, object, fields, condition);
  if (failure) throw failure;
  return againMs;
}

type Reporter<T extends Reported> = Pick<
  Reconciler<T, unknown, Step>,
  "kind" | "statusField" | "decisive" | "silent" | "deadlineMs"
>;

/** Asks an overdue pass to stop. Nothing can force it to, so its object says every minute that it has not. */
function startDeadline<T extends Reported>(reconciler: Reporter<T>, runtime: Runtime, key: string) {
  const { kind, deadlineMs = 60_000 } = reconciler;
  const stop = new AbortController();
  let reporting: Promise<unknown> | undefined;
  const overdue = (): void => {
    const cause = `the pass took over ${deadlineMs / 1000} s`;
    stop.abort(new Failure(cause));
    const object = runtime.store.get(kind, refOf(key));
    if (!object || runtime.signal?.aborted) return;
    const condition = { ...waiting("Retrying", `${cause}, and has not stopped yet`), advice: "Restart the manager" };
    reporting = conclude(reconciler, runtime, object, {}, condition).catch(() => {});
    cancel = runtime.clock.after(60_000, overdue);
  };
  let cancel = runtime.clock.after(deadlineMs, overdue);
  const endDeadline = (): Promise<unknown> | undefined => {
    cancel();
    return reporting;
  };
  return { signal: stop.signal, endDeadline };
}

/** Holds the condition to its progress deadline, and reports it. */
async function conclude<T extends Reported>(
  reconciler: Reporter<T>,
  runtime: Runtime,
  object: T,
  fields: object,
  condition: Condition,
): Promise<Condition> {
  if (reconciler.silent) return condition;
  const stored = storedReport(object, reconciler.statusField);
  const final = withProgressDeadline(condition, stored, object.metadata.generation, runtime.clock.now());
  await report(reconciler, runtime, object, fields, final);
  return final;
}

function storedReport({ status }: Reported, statusField: string | undefined): Conditions {
  return (statusField ? (status as Record<string, Conditions> | undefined)?.[statusField] : status) ?? {};
}

/** Writes the status, if it differs. */
async function report<T extends Reported>(
  { kind, statusField, decisive }: Reporter<T>,
  { store, clock, mayInform }: Runtime,
  object: T,
  fields: object,
  condition: Condition,
): Promise<void> {
  const before = storedReport(object, statusField);
  const after = { ...before, ...fields, ...conditionsFor(condition, object, before, clock.now()) };
  const patch = patchBetween(before, after);
  if (!patch) return;

  const gist = (part: Conditions): unknown =>
    decisive
      ? decisive({ ...object, status: statusField ? { ...object.status, [statusField]: part } : part })
      : { ...part, conditions: undefined, observedGeneration: undefined };
  const onlyInforms = !changesState(condition, object, before) && sameJson(gist(before), gist(after));
  if (onlyInforms && mayInform?.(keyOf(object.metadata)) === false) return;

  const status = statusField ? { [statusField]: patch } : patch;
  await store
    .patch(kind, object.metadata, { metadata: { uid: object.metadata.uid }, status }, "status")
    .catch(ignore(404));

  const { state, reason, message } = condition;
  const last = currentCondition(object, before);
  const isNews = last.reason !== reason || last.state !== state;
  if (isNews && state === "stalled") store.record(object, { type: "Warning", reason, message });
  if (isNews && state === "ready" && !statusField) store.record(object, { type: "Normal", reason, message });
}

/** Whoever waits for a condition would be misled by the stored ones. An object that has none reads as waiting. */
function changesState({ state, fleeting }: Condition, object: KubeObject, stored: Conditions): boolean {
  const asWritten = { ...stored, observedGeneration: object.metadata.generation };
  const shown = [stored, asWritten].map((part) => currentCondition(object, part).state);
  return [state, ...shown].includes("stalled") || (!fleeting && shown.some((one) => one !== state));
}

function setFinalizers<T extends KubeObject>(store: Store, kind: Kind<T>, object: T, finalizers: string[]): Promise<T> {
  const { resourceVersion } = object.metadata;
  return store.patch(kind, object.metadata, { metadata: { resourceVersion, finalizers } });
}

/** `leave-load-balancer` becomes `LeaveLoadBalancer`. */
function reasonOf(step: Step): string {
  return step.do.replace(/(?:^|-)(.)/g, (_, letter: string) => letter.toUpperCase());
}

/** How an object stands whose next step waits for the end of a pause. */
export function heldBy(pause: string, next: Step): Condition {
  return expecting("Paused", `${pause}; next: ${next.do}`);
}

/** A decision to take these steps. */
export function take<S extends Step>(...steps: S[]): Decision<S> {
  return { steps, condition: waiting("Progressing", steps.map((step) => step.do).join(", ")) };
}

/** A decision to do nothing now. */
export function rest(condition: Condition): Decision<never> {
  return { steps: [], condition };
}
