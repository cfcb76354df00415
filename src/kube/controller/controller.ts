import type { CachedStore } from "../client/store.js";
import { sameJson } from "../objects/merge-patch.js";
import { type KubeObject, keyOf } from "../objects/objects.js";
import { ProgressDeadlines } from "./progress-deadline.js";
import { type QueueOptions, type Work, WorkQueue } from "./queue.js";
import { RateLimit } from "./rate-limit.js";
import { type AnyReconciler, type Runtime, reconcile } from "./reconcile.js";
import { startWatches } from "./watches.js";

export interface ControllerOptions extends QueueOptions {
  /** Runs a pass, or leaves it to another process. */
  admit?: (key: string, pass: () => ReturnType<Work>) => ReturnType<Work>;
}

/** Gives every object of the reconciler's kind a pass now, and another whenever more than its status changes. */
export function startController(
  reconciler: AnyReconciler,
  runtime: Runtime & { store: CachedStore },
  { admit = (_, pass) => pass(), ...options }: ControllerOptions = {},
): WorkQueue {
  const reports = new RateLimit(150, 1, (key) => queue.add(key));
  const mayInform = (key: string): boolean => reports.take(key);
  const progress = new ProgressDeadlines();
  const work = (key: string): Promise<number | undefined> =>
    admit(key, () => reconcile(reconciler, { mayInform, progress, ...runtime }, key));
  const queue = new WorkQueue(work, { gapMs: reconciler.gapMs, ...options });
  runtime.store.onChange(reconciler.kind, (object, { before }) => {
    if (!before || !sameJson(intent(before), intent(object))) queue.add(keyOf(object.metadata), { urgent: true });
  });
  startWatches(reconciler.watches, runtime.store, (key) => queue.add(key));
  for (const object of runtime.store.list(reconciler.kind)) queue.add(keyOf(object.metadata));
  return queue;
}

/** What a controller acts on, as against what it reports. */
export function intent({ metadata }: KubeObject): unknown[] {
  return [metadata.uid, metadata.generation, metadata.deletionTimestamp, metadata.labels, metadata.annotations];
}
