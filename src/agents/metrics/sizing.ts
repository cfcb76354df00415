import { InputError, messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import type { Informer } from "../../kube/client/informer.js";
import { ApiError } from "../../kube/client/transport.js";
import { WorkQueue } from "../../kube/controller/queue.js";
import { ConfigMaps, Events, type Pod, Pods } from "../../kube/objects/kinds.js";
import { sameJson } from "../../kube/objects/merge-patch.js";
import { isDeleting, type KubeObject, keyOf, refOf, timestamp } from "../../kube/objects/objects.js";
import { learn, type Owner } from "../../rightsize/continuous/learn.js";
import {
  adviceIn,
  type Learnt,
  learntIn,
  type PublishedAdvice,
  recordName,
  recordOf,
} from "../../rightsize/continuous/record.js";
import { patchFor, planResizes, shortageOf } from "../../rightsize/continuous/resize.js";
import { optsIn, rightsizeKey, wishOf } from "../../rightsize/continuous/wish.js";
import { isActive } from "../../rightsize/live/pods.js";
import { policyKinds } from "../../rightsize/policies.js";
import { amountOf, type Resource } from "../../rightsize/usage.js";
import { workloadsOf } from "../../rightsize/workloads.js";
import { follow, log } from "../runtime.js";
import type { Kubelets } from "./kubelets.js";
import { newestOf } from "./usage.js";

const sampleEveryMs = 10_000;
const saveEveryMs = 300_000;

interface Held {
  uid?: string;
  learnt?: Learnt[];
  advice?: PublishedAdvice;
  savedAt: number;
  /** By uid. A pod that differs from this at the next look was resized by someone else. */
  pods: Map<string | undefined, Pod>;
  /** The Warnings that it has had, so that each is given once. */
  warned: Set<string>;
}

const keyFor = ({ kind, metadata }: KubeObject): string => `${kind} ${keyOf(metadata)}`;

/** Samples each workload that opts in, publishes its advice, and resizes its pods. It never writes the workload. */
export class Sizing {
  readonly #held = new Map<string, Held>();
  readonly #queue = new WorkQueue((key) => this.#pass(key), {
    gapMs: 500,
    onError: (key, error) => log(`${key}: ${messageOf(error)}`),
  });
  readonly #pods;
  readonly #records;
  readonly #policies;

  constructor(
    readonly client: Client,
    readonly owners: Informer<Owner>[],
    readonly kubelets: Kubelets,
    leading: AbortSignal,
  ) {
    this.#records = follow(client, ConfigMaps, leading, { labels: rightsizeKey });
    this.#policies = policyKinds.map((kind) => follow(client, kind, leading));
    this.#pods = follow(client, Pods, leading).onChange((pod) => {
      const inNamespace = owners.flatMap((informer) => informer.list({ namespace: pod.metadata.namespace }));
      for (const owner of inNamespace) if (optsIn(owner) && isOf(owner, pod)) this.wake(owner);
    });
    for (const owner of owners.flatMap((informer) => informer.list())) this.wake(owner);
  }

  wake(owner: Owner): void {
    this.#queue.add(keyFor(owner));
  }

  /** What has been sampled since the last save is saved too. */
  async stop(): Promise<void> {
    await this.#queue.stop();
    const saves = [...this.#held].map(async ([key, held]) => {
      const owner = this.#ownerOf(key);
      if (owner) await this.#save(owner, held);
    });
    await Promise.allSettled(saves);
  }

  #ownerOf(key: string): Owner | undefined {
    const [kind, name = ""] = key.split(" ");
    return this.owners.find((informer) => informer.kind.kind === kind)?.get(refOf(name));
  }

  #recordOf(owner: Owner) {
    return this.#records.get({ namespace: owner.metadata.namespace, name: recordName(owner) });
  }

  async #pass(key: string): Promise<number | undefined> {
    await Promise.all([this.#pods, this.#records, ...this.#policies].map((informer) => informer.synced()));
    const owner = this.#ownerOf(key);
    const record = owner && this.#recordOf(owner);
    if (!owner || !optsIn(owner) || isDeleting(owner)) {
      this.#held.delete(key);
      if (record) await this.client.delete(ConfigMaps, record.metadata);
      return undefined;
    }

    const { uid } = owner.metadata;
    const known = this.#held.get(key);
    const isItsOwn = record?.metadata.ownerReferences?.[0]?.uid === uid;
    const fresh = (): Held => ({
      uid,
      learnt: record && isItsOwn ? learntIn(record) : [],
      savedAt: 0,
      pods: new Map(),
      warned: new Set(),
    });
    const held = known && known.uid === uid ? known : fresh();
    this.#held.set(key, held);
    await this.#size(owner, held).catch((error) => {
      if (!(error instanceof InputError)) throw error;
      return this.#warn(owner, held, error.message);
    });
    return sampleEveryMs;
  }

  async #size(owner: Owner, held: Held): Promise<void> {
    const { namespace } = owner.metadata;
    const [now, wish, before] = [Date.now(), wishOf(owner), held.learnt ?? []];
    const pods = this.#pods.list({ namespace }).filter((pod) => isOf(owner, pod) && isActive(pod));
    const policies = this.#policies.flatMap((informer) => informer.list({ namespace }));
    const canLowerMemoryLimits = this.kubelets.oldestMinor() >= 34;
    const useOf = (pod: Pod, container: string) => this.#useOf(pod, container);
    const { advice, learnt } = learn(
      { now, workload: owner, wish, pods, earlierPods: held.pods, useOf, policies, canLowerMemoryLimits },
      before,
    );
    Object.assign(held, { advice, learnt, pods: new Map(pods.map((pod) => [pod.metadata.uid, pod])) });

    // A size is on record before any pod has it. Figures drift all the time, so only a new kind of advice is news.
    const record = this.#recordOf(owner);
    const sizesIn = (all: Learnt[]) => all.map(({ memory: _, cpu: __, ...decisions }) => decisions);
    const isNews =
      !record ||
      !sameJson(sizesIn(learntIn(record)), sizesIn(learnt)) ||
      !sameJson(gistOf(adviceIn(record)), gistOf(advice));
    if (isNews || now - held.savedAt >= Math.min(saveEveryMs, wish.afterMs)) await this.#save(owner, held);

    for (const shortage of pods.flatMap((pod) => shortageOf(pod) ?? [])) await this.#warn(owner, held, shortage);
    const { due, heldBecause } = planResizes(pods, learnt, workloadsOf([owner])[0]?.replicas ?? 1);
    if (heldBecause) await this.#warn(owner, held, heldBecause);
    for (const pod of due) await this.#resize(owner, held, pod);
  }

  #useOf(pod: Pod, container: string): Record<Resource, number> | undefined {
    const measure = newestOf(pod, this.kubelets.ofPod(keyOf(pod.metadata)));
    const usage =
      measure && "containers" in measure && measure.containers.find(({ name }) => name === container)?.usage;
    return usage ? { memory: amountOf("memory", usage.memory), cpu: amountOf("cpu", usage.cpu) } : undefined;
  }

  /** It never overwrites a ConfigMap of that name that is somebody else's. */
  async #save(owner: Owner, held: Held): Promise<void> {
    if (!held.advice) return;
    const next = recordOf(owner, held.advice, held.learnt ?? []);
    const writing = this.#recordOf(owner)
      ? this.client.patch(ConfigMaps, next.metadata, next)
      : this.client.create(ConfigMaps, next);
    this.#records.written(await writing);
    held.savedAt = Date.now();
  }

  async #resize(owner: Owner, held: Held, pod: Pod): Promise<void> {
    const { name } = pod.metadata;
    const sizes = held.learnt?.flatMap((one) =>
      one.size ? `${one.name} ${Object.values(one.size.requests ?? {}).join(" and ")}` : [],
    );
    try {
      const patch = patchFor(pod, held.learnt ?? []) ?? {};
      const options = { subresource: "resize", style: "strategic-merge" } as const;
      const resized = await this.client.patch(Pods, pod.metadata, patch, options);
      this.#pods.written(resized);
      held.pods.set(pod.metadata.uid, resized);
      await this.#tell(owner, "Normal", "Resized", `gave ${name} the requests: ${sizes?.join(", ")}`);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (error.code === 404 && error.message.includes(name)) return;
      const cause = error.code === 404 ? "that needs Kubernetes 1.33 or later" : error.message.replaceAll(name, "...");
      await this.#warn(owner, held, `cannot resize its pods in place: ${cause}`);
    }
  }

  async #warn(owner: Owner, { warned }: Held, message: string): Promise<void> {
    if (warned.has(message)) return;
    if (warned.size >= 20) warned.clear();
    warned.add(message);
    await this.#tell(owner, "Warning", "NotRightsized", message);
  }

  async #tell({ apiVersion, kind, metadata }: Owner, type: string, reason: string, message: string): Promise<void> {
    const { name, namespace, uid } = metadata;
    const at = timestamp(Date.now());
    const event = {
      metadata: { name: "", generateName: `${name}.`, namespace },
      involvedObject: { apiVersion, kind, name, namespace, uid },
      source: { component: "rightsizer" },
      ...{ type, reason, message: message.slice(0, 1000), firstTimestamp: at, lastTimestamp: at },
    };
    await this.client.create(Events, event).catch((error) => log(messageOf(error)));
  }
}

/** Selectors may overlap, as a canary's does. A Deployment names its ReplicaSets after itself and their hash. */
function isOf(owner: Owner, { metadata }: Pod): boolean {
  const maker = metadata.ownerReferences?.find(({ controller }) => controller);
  if (owner.kind !== "Deployment") return maker?.uid === owner.metadata.uid;
  return (
    maker?.kind === "ReplicaSet" && maker.name === `${owner.metadata.name}-${metadata.labels?.["pod-template-hash"]}`
  );
}

function gistOf(advice: PublishedAdvice | undefined): unknown {
  return advice && { ...advice, containers: advice.containers.map(({ memory, cpu }) => [memory?.action, cpu?.action]) };
}
