// How the end of a pass reaches the object's status, and its Events.
import { ignore } from "../client/transport.js";
import { type Condition, type Conditions, conditionsFor, currentCondition } from "../objects/conditions.js";
import { patchBetween, sameJson } from "../objects/merge-patch.js";
import { type Kind, type KubeObject, namespacedName } from "../objects/objects.js";
import type { Runtime } from "./reconcile.js";

export type Reported = KubeObject & { status?: Conditions };

/** The part of a controller that says how it reports. */
export interface Reporter<T extends Reported> {
  kind: Kind<T>;
  /** For a second controller of a kind: the one field of the status under which it reports. */
  statusField?: string;
  /** Another process reports on these objects. */
  silent?: boolean;
  /**
   * What in the object's status other controllers act on. The rest may lag in a busy fleet. The default is all fields.
   */
  decisive?(object: T): unknown;
}

export function storedReport({ status }: Reported, statusField: string | undefined): Conditions {
  return (statusField ? (status as Record<string, Conditions> | undefined)?.[statusField] : status) ?? {};
}

/** Writes the status, if it differs. */
export async function report<T extends Reported>(
  { kind, statusField, silent, decisive }: Reporter<T>,
  { store, clock, mayInform }: Runtime,
  object: T,
  fields: object,
  condition: Condition,
): Promise<void> {
  const before = storedReport(object, statusField);
  const write = (patch: object | null): Promise<unknown> => {
    const status = statusField ? { [statusField]: patch } : patch;
    return store
      .patch(kind, object.metadata, { metadata: { uid: object.metadata.uid }, status }, "status")
      .catch(ignore(404));
  };
  if (silent) return;
  if (condition.state === "idle") {
    if (statusField && before.conditions) await write(null);
    return;
  }
  const after = { ...before, ...fields, ...conditionsFor(condition, object, before, clock.now()) };
  const patch = patchBetween(before, after);
  if (!patch) return;

  const gist = (part: Conditions): unknown =>
    decisive
      ? decisive({ ...object, status: statusField ? { ...object.status, [statusField]: part } : part })
      : { ...part, conditions: undefined, observedGeneration: undefined };
  const onlyInforms = !changesState(condition, object, before) && sameJson(gist(before), gist(after));
  if (onlyInforms && mayInform?.(namespacedName(object.metadata)) === false) return;
  await write(patch);

  const { state, reason, message } = condition;
  const last = currentCondition(object, before);
  const isNews = last.reason !== reason || last.state !== state;
  if (isNews && state === "stalled") store.record(object, { type: "Warning", reason, message });
  if (isNews && state === "ready" && !statusField) store.record(object, { type: "Normal", reason, message });
}

/** Whether the stored conditions would mislead someone who waits on them. An object that has none reads as waiting. */
function changesState({ state, transient }: Condition, object: KubeObject, stored: Conditions): boolean {
  const asWritten = { ...stored, observedGeneration: object.metadata.generation };
  const shown = [stored, asWritten].map((part) => currentCondition(object, part).state);
  return [state, ...shown].includes("stalled") || (!transient && shown.some((one) => one !== state));
}
