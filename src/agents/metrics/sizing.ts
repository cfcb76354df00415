import { InputError, messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import type { Informer } from "../../kube/client/informer.js";
import { ApiError } from "../../kube/client/transport.js";
import { WorkQueue } from "../../kube/controller/queue.js";
import { ConfigMaps, Events, type Pod, Pods } from "../../kube/objects/kinds.js";
import { sameJson } from "../../kube/objects/merge-patch.js";
import { isDeleting, type KubeObject, namespacedName, refOf, timestamp } from "../../kube/objects/objects.js";
import { learn, type Owner } from "../../rightsize/continuous/learn.js";
import { hasOptedIn, readOptIn, rightsizeKey } from "../../rightsize/continuous/opt-in.js";
import {
  adviceIn,
  buildRecord,
  type ContainerRecord,
  learntIn,
  type PublishedAdvice,
  recordName,
} from "../../rightsize/continuous/record.js";
import { patchFor, planResizes, whyResizePending } from "../../rightsize/continuous/resize.js";
import { isActive } from "../../rightsize/live/pods.js";
import { policyKinds } from "../../rightsize/policies.js";
import { type Resource, toAmount } from "../../rightsize/usage.js";
import { findWorkloads } from "../../rightsize/workloads.js";
import { follow, log } from "../runtime.js";
import type { Kubelets } from "./kubelets.js";
import { newestMeasure } from "./usage.js";

const sampleEveryMs = 10_000;
const saveEveryMs = 300_000;

interface Tracked {
  uid?: string;
  learnt: ContainerRecord[];
  advice?: PublishedAdvice;
  savedAt: number;
  /** By uid. A pod that differs from this at the next look was resized by someone else. */
  pods: Map<string | undefined, Pod>;
  /** The Warnings that it has had, so that each is given once. */
  warned: Set<string>;
}

const keyFor = ({ kind, metadata }: KubeObject): string => `${kind} ${namespacedName(metadata)}`;

/** Samples each workload that opts in, publishes its advice, and resizes its pods. It never writes the workload. */
export class Sizing {
  readonly #tracked = new Map<string, Tracked>();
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
      for (const owner of inNamespace) if (hasOptedIn(owner) && owns(owner, pod)) this.wake(owner);
    });
    for (const owner of owners.flatMap((informer) => informer.list())) this.wake(owner);
  }

  wake(owner: Owner): void {
    this.#queue.add(keyFor(owner));
  }

  /** What has been sampled since the last save is saved too. */
  async stop(): Promise<void> {
    await this.#queue.stop();
    const saves = [...this.#tracked].map(async ([key, tracked]) => {
      const owner = this.#findOwner(key);
      if (owner) await this.#save(owner, tracked);
    });
    await Promise.allSettled(saves);
  }

  #findOwner(key: string): Owner | undefined {
    const [kind, name = ""] = key.split(" ");
    return this.owners.find((informer) => informer.kind.kind === kind)?.get(refOf(name));
  }

  #storedRecord(owner: Owner) {
    return this.#records.get({ namespace: owner.metadata.namespace, name: recordName(owner) });
  }

  async #pass(key: string): Promise<number | undefined> {
    await Promise.all([this.#pods, this.#records, ...this.#policies].map((informer) => informer.synced()));
    const owner = this.#findOwner(key);
    const record = owner && this.#storedRecord(owner);
    if (!owner || !hasOptedIn(owner) || isDeleting(owner)) {
      this.#tracked.delete(key);
      if (record) await this.client.delete(ConfigMaps, record.metadata);
      return undefined;
    }

    const { uid } = owner.metadata;
    const known = this.#tracked.get(key);
    const isItsOwn = record?.metadata.ownerReferences?.[0]?.uid === uid;
    const fresh = (): Tracked => ({
      uid,
      learnt: record && isItsOwn ? learntIn(record) : [],
      savedAt: 0,
      pods: new Map(),
      warned: new Set(),
    });
    const tracked = known && known.uid === uid ? known : fresh();
    this.#tracked.set(key, tracked);
    await this.#size(owner, tracked).catch((error) => {
      if (!(error instanceof InputError)) throw error;
      return this.#warn(owner, tracked, error.message);
    });
    return sampleEveryMs;
  }

  async #size(owner: Owner, tracked: Tracked): Promise<void> {
    const { namespace } = owner.metadata;
    const [now, optIn] = [Date.now(), readOptIn(owner)];
    const pods = this.#pods.list({ namespace }).filter((pod) => owns(owner, pod) && isActive(pod));
    const policies = this.#policies.flatMap((informer) => informer.list({ namespace }));
    const canLowerMemoryLimits = this.kubelets.oldestMinor() >= 34;
    const currentUse = (pod: Pod, container: string) => this.#currentUse(pod, container);
    const observed = { now, workload: owner, optIn, pods, currentUse, policies, canLowerMemoryLimits };
    const { advice, learnt } = learn({ ...observed, earlierPods: tracked.pods }, tracked.learnt);
    Object.assign(tracked, { advice, learnt, pods: new Map(pods.map((pod) => [pod.metadata.uid, pod])) });

    // A size is saved before any pod gets it. Figures drift all the time, so only a new size or action is saved at once.
    const record = this.#storedRecord(owner);
    const sizesIn = (all: ContainerRecord[]) => all.map(({ memory: _, cpu: __, ...decisions }) => decisions);
    const hasChanged =
      !record ||
      !sameJson(sizesIn(learntIn(record)), sizesIn(learnt)) ||
      !sameJson(actionsOnly(adviceIn(record)), actionsOnly(advice));
    if (hasChanged || now - tracked.savedAt >= Math.min(saveEveryMs, optIn.afterMs)) await this.#save(owner, tracked);

    for (const shortage of pods.flatMap((pod) => whyResizePending(pod) ?? []))
      await this.#warn(owner, tracked, shortage);
    const { due, heldBecause } = planResizes(pods, learnt, findWorkloads([owner])[0]?.replicas ?? 1);
    if (heldBecause) await this.#warn(owner, tracked, heldBecause);
    for (const pod of due) await this.#resize(owner, tracked, pod);
  }

  #currentUse(pod: Pod, container: string): Record<Resource, number> | undefined {
    const measure = newestMeasure(pod, this.kubelets.podMeasures(namespacedName(pod.metadata)));
    const usage =
      measure && "containers" in measure && measure.containers.find(({ name }) => name === container)?.usage;
    return usage ? { memory: toAmount("memory", usage.memory), cpu: toAmount("cpu", usage.cpu) } : undefined;
  }

  /** It never overwrites a ConfigMap of that name that is somebody else's. */
  async #save(owner: Owner, tracked: Tracked): Promise<void> {
    if (!tracked.advice) return;
    const next = buildRecord(owner, tracked.advice, tracked.learnt);
    const writing = this.#storedRecord(owner)
      ? this.client.patch(ConfigMaps, next.metadata, next)
      : this.client.create(ConfigMaps, next);
    this.#records.written(await writing);
    tracked.savedAt = Date.now();
  }

  async #resize(owner: Owner, tracked: Tracked, pod: Pod): Promise<void> {
    const { name } = pod.metadata;
    const sizes = tracked.learnt.flatMap((one) =>
      one.size ? `${one.name} ${Object.values(one.size.requests ?? {}).join(" and ")}` : [],
    );
    try {
      const patch = patchFor(pod, tracked.learnt) ?? {};
      const options = { subresource: "resize", style: "strategic-merge" } as const;
      const resized = await this.client.patch(Pods, pod.metadata, patch, options);
      this.#pods.written(resized);
      tracked.pods.set(pod.metadata.uid, resized);
      await this.#recordEvent(owner, "Normal", "Resized", `gave ${name} the requests: ${sizes?.join(", ")}`);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (error.code === 404 && error.message.includes(name)) return;
      const cause = error.code === 404 ? "that needs Kubernetes 1.33 or later" : error.message.replaceAll(name, "...");
      await this.#warn(owner, tracked, `cannot resize its pods in place: ${cause}`);
    }
  }

  async #warn(owner: Owner, { warned }: Tracked, message: string): Promise<void> {
    if (warned.has(message)) return;
    if (warned.size >= 20) warned.clear();
    warned.add(message);
    await this.#recordEvent(owner, "Warning", "NotRightsized", message);
  }

  async #recordEvent(owner: Owner, type: string, reason: string, message: string): Promise<void> {
    const { apiVersion, kind, metadata } = owner;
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
function owns(owner: Owner, { metadata }: Pod): boolean {
  const maker = metadata.ownerReferences?.find(({ controller }) => controller);
  if (owner.kind !== "Deployment") return maker?.uid === owner.metadata.uid;
  return (
    maker?.kind === "ReplicaSet" && maker.name === `${owner.metadata.name}-${metadata.labels?.["pod-template-hash"]}`
  );
}

function actionsOnly(advice: PublishedAdvice | undefined): unknown {
  return advice && { ...advice, containers: advice.containers.map(({ memory, cpu }) => [memory?.action, cpu?.action]) };
}
