import { Failure } from "../../errors.js";
import { hasCode, ignore } from "../../kube/client/transport.js";
import { containersOf, statusesOf } from "../../kube/objects/containers.js";
import { type Pod, Pods } from "../../kube/objects/kinds.js";
import { type KubeObject, timestamp } from "../../kube/objects/objects.js";
import { pause, waitFor } from "../../time.js";
import type { Change } from "../advise.js";
import { isCollection, valueAt } from "../manifest/fields.js";
import type { Resize } from "../report/outcome.js";
import { findWorkloads, type Workload } from "../workloads.js";
import {
  type Amount,
  amountsFromChanges,
  containersIn,
  hasAmounts,
  presentValues,
  resourcesPatch,
  whyNotInPlace,
  withAmounts,
} from "./amounts.js";
import { type Crash, type Observer, pollMs, type WaitOptions, type WorkloadState } from "./observer.js";
import { isActive, isReady, podCondition } from "./pods.js";

/** What a workload had before the run, for each amount that the run has touched. */
interface Original {
  template: Amount[];
  pods: Amount[];
  rolledOut: boolean;
}

/** A kubelet that has room resizes in a second or two. One that has none defers it for ever. */
const resizeTimeoutMs = 45_000;

/** Gives running workloads new requests and limits, and can give them their old ones back. */
export class Resizer {
  readonly #originals = new Map<Workload, Original>();

  /** `deployedCopy` gives an object of a scratch copy. Only in a copy is a bare pod deleted and made again. */
  constructor(
    private readonly observer: Observer,
    private readonly deployedCopy?: (workload: Workload) => KubeObject,
  ) {}

  get hasChanged(): boolean {
    return this.#originals.size > 0;
  }

  /** In place where the cluster can, unless `mustRollOut` gives a reason not to. */
  async apply(changes: readonly Change[], waitOptions: WaitOptions, mustRollOut?: string): Promise<Resize[]> {
    const resizes: Resize[] = [];
    for (const workload of this.observer.workloads) {
      const amounts = amountsFromChanges(workload, changes);
      if (amounts.length === 0) continue;
      waitOptions.signal?.throwIfAborted();
      const state = await this.observer.lookAt(workload);
      const isIrreplaceable = workload.kind === "Pod" && !this.deployedCopy;
      const objection = mustRollOut ?? whyNotInPlace(state.pods, amounts, isIrreplaceable);
      if (objection && isIrreplaceable) throw new Failure(whyNotReplace(workload, objection));
      const original = this.#remember(state, amounts);
      const why = objection ?? (await this.#inPlace(state, amounts, waitOptions));
      if (why !== undefined) {
        if (isIrreplaceable) throw new Failure(whyNotReplace(workload, why));
        original.rolledOut = true;
        await this.#rollOut(workload, amounts, waitOptions);
      }
      resizes.push({ workload: workload.name, how: why === undefined ? "in-place" : "rollout", why });
    }
    return resizes;
  }

  /** Waits for the new pods, and gives the OOM kills among them. */
  settle(waitOptions: WaitOptions): Promise<Crash[]> {
    const meanwhile = async (states: WorkloadState[]) => {
      await Promise.all([waitOptions.meanwhile?.(states), ...states.map((each) => this.#deleteOldPod(each))]);
    };
    return this.observer.untilReady({ ...waitOptions, meanwhile });
  }

  /** Puts the old amounts back. It fails if other pods have taken the freed room, since that may never come back. */
  async restore(waitOptions: WaitOptions): Promise<void> {
    const failures: unknown[] = [];
    for (const [workload, { template, pods, rolledOut }] of this.#originals) {
      try {
        const state = await this.observer.lookAt(workload);
        const changed = podsWithout(state, pods);
        if (rolledOut || (await this.#whyNotResizable(changed, pods))) {
          await this.#rollOut(workload, template, waitOptions);
        } else {
          // A resize that is deferred stays in the pod's spec, and its kubelet makes it once there is room.
          const late = await this.#resize(workload, changed, pods, waitOptions);
          if (late) throw new Failure(late);
        }
        // When a stuck rollout is undone, the pods that it was to replace stay.
        for (const pod of state.pods.filter(isActive)) {
          if (hasAmounts(containersOf(pod), pods)) this.observer.outgoing.delete(pod.metadata.uid);
        }
      } catch (error) {
        // The remaining workloads must still be restored.
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
    this.#originals.clear();
    this.observer.crashes(await this.observer.look());
    await this.settle({ ...waitOptions, needsRoomNow: true });
  }

  #remember({ workload, object, pods }: WorkloadState, amounts: readonly Amount[]): Original {
    if (!object) throw new Failure(`${workload.kind} ${workload.name} was deleted during the run.`);
    const original = this.#originals.get(workload) ?? { template: [], pods: [], rolledOut: false };
    const amountKey = ({ container, field, resource }: Amount) => `${container} ${field} ${resource}`;
    const untouched = amounts.filter((amount) => !original.template.map(amountKey).includes(amountKey(amount)));
    original.template.push(...presentValues(containersIn(object), untouched));
    original.pods.push(...presentValues(containersIn(pods.find(isActive) ?? object), untouched));
    this.#originals.set(workload, original);
    return original;
  }

  /** Resizes the pods, or leaves them as they were and says why it cannot. */
  async #inPlace(state: WorkloadState, amounts: readonly Amount[], wait: WaitOptions): Promise<string | undefined> {
    const pods = podsWithout(state, amounts);
    const refusal = await this.#whyNotResizable(pods, amounts);
    if (refusal) return refusal;
    const late = await this.#resize(state.workload, pods, amounts, wait);
    for (const pod of late ? pods : []) {
      await this.#patch(pod, presentValues(containersOf(pod), amounts)).catch(ignore(404, 422));
    }
    return late;
  }

  #patch(pod: Pod, amounts: readonly Amount[], dryRun = false): Promise<Pod> {
    const options = { style: "json", subresource: "resize", dryRun } as const;
    return this.observer.client.patch(Pods, pod.metadata, resourcesPatch(pod, amounts), options);
  }

  async #whyNotResizable(pods: readonly Pod[], amounts: readonly Amount[]): Promise<string | undefined> {
    if (!pods.every(isReady)) return "its pods are not ready";
    try {
      for (const pod of pods) await this.#patch(pod, amounts, true);
      return undefined;
    } catch (error) {
      if (hasCode(error, 404)) return "this cluster cannot resize pods in place";
      // The API server has the last word on a change of QoS class, and on all else that a resize may not do.
      if (hasCode(error, 400, 403, 422))
        return error.causes[0]?.message?.replace(/^Invalid value: "\w+": /, "") ?? error.message;
      throw error;
    }
  }

  /** Asks for a resize and waits for it. Says why, if a node does not make it. */
  async #resize(
    workload: Workload,
    resized: readonly Pod[],
    amounts: readonly Amount[],
    { signal, detail }: WaitOptions,
  ): Promise<string | undefined> {
    for (const pod of resized) await this.#patch(pod, amounts);
    const uids = new Set(resized.map(({ metadata }) => metadata.uid));
    const deadline = Date.now() + resizeTimeoutMs;
    for (;;) {
      const { pods } = await this.observer.lookAt(workload);
      const late = pods.find(
        (pod) => uids.has(pod.metadata.uid) && isActive(pod) && !hasAmounts(statusesOf(pod), amounts),
      );
      if (!late) return undefined;
      const { reason, message } =
        podCondition(late, "PodResizePending") ?? podCondition(late, "PodResizeInProgress") ?? {};
      const why = `the node did not resize ${late.metadata.name}${message ? `: ${message}` : ""}`;
      if (reason === "Infeasible" || Date.now() > deadline) return why;
      detail(`resizing ${late.metadata.name}`);
      await pause(pollMs / 2, signal);
      signal?.throwIfAborted();
    }
  }

  async #rollOut(workload: Workload, amounts: readonly Amount[], { timeoutMs }: WaitOptions): Promise<void> {
    const { client, outgoing } = this.observer;
    const { object, pods } = await this.observer.lookAt(workload);
    if (workload.kind === "Pod") return this.#remake(workload, amounts, timeoutMs);
    if (!object) return;

    const patch = resourcesPatch(object, amounts);
    if (hasAmounts(containersIn(object), amounts)) {
      if (pods.filter(isActive).every((pod) => hasAmounts(containersOf(pod), amounts))) return;
      // Pods that were resized in place differ from a template that has never changed.
      patch.push(restart(object));
    }
    await client.patch(await client.discover(object), object.metadata, patch, { style: "json" });
    for (const pod of pods) outgoing.add(pod.metadata.uid);
  }

  async #remake(workload: Workload, amounts: readonly Amount[], timeoutMs: number): Promise<void> {
    const { client } = this.observer;
    if (!this.deployedCopy) throw new Failure(whyNotReplace(workload, "it cannot be resized in place"));
    const pod = structuredClone(this.deployedCopy(workload));
    for (const { name, path } of findWorkloads([pod])[0]?.containers ?? []) {
      const container = valueAt(pod, path);
      if (isCollection(container)) container.resources = withAmounts({ ...container, name }, amounts);
    }
    // Admission comes before the check for a name in use, so 409 means that nothing else is wrong with it.
    await client.create(Pods, pod, { dryRun: true }).catch(ignore(409));
    await client.delete(Pods, pod.metadata);
    const gone = async () => !(await client.get(Pods, pod.metadata));
    await waitFor(`the pod ${workload.name} to end`, gone, { timeoutMs, intervalMs: 500 });
    await client.create(Pods, pod);
  }

  /** Some controllers replace no pod by themselves, and a StatefulSet waits for ever on one that is not ready. */
  async #deleteOldPod({ workload, object, pods }: WorkloadState): Promise<void> {
    if (workload.kind === "Deployment" || !object) return;
    if (Number(valueAt(object, ["status", "observedGeneration"])) < (object.metadata.generation ?? 0)) return;
    const old = pods.filter((pod) => isActive(pod) && this.observer.outgoing.has(pod.metadata.uid));
    const passive =
      workload.kind.startsWith("Replica") || valueAt(object, ["spec", "updateStrategy", "type"]) === "OnDelete";
    const whole = pods.filter(isReady).length >= (findWorkloads([object])[0]?.replicas ?? 0);
    const next = old.find((pod) => !isReady(pod)) ?? (passive && whole ? old[0] : undefined);
    if (next) await this.observer.client.delete(Pods, next.metadata).catch(ignore(409));
  }
}

function podsWithout({ pods }: WorkloadState, amounts: readonly Amount[]): Pod[] {
  return pods.filter((pod) => isActive(pod) && !hasAmounts(containersOf(pod), amounts));
}

/** Nothing would make a bare pod again, and its files would go with it. */
export function whyNotReplace({ name }: Workload, cause: string): string {
  return `the Pod ${name} would have to be deleted: ${cause}. It has no controller, so Sendan does not delete it. Pass --no-verify to edit only the manifest.`;
}

/** As `kubectl rollout restart` does. */
function restart(object: KubeObject): object {
  const path = ["spec", "template", "metadata", "annotations"];
  const value = { ...(valueAt(object, path) ?? {}), "kubectl.kubernetes.io/restartedAt": timestamp(Date.now()) };
  return { op: "add", path: `/${path.join("/")}`, value };
}
