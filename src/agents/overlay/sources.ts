import { watch } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import type { Namespace } from "kubernetes-types/core/v1.js";
import type { Client } from "../../kube/client/client.js";
import type { Informer } from "../../kube/client/informer.js";
import { type Named, Namespaces, namespaced, type Pod, Pods } from "../../kube/objects/kinds.js";
import { follow } from "../runtime.js";
import { readAttachments } from "./attachments.js";
import { type PodFacts, podEndpoints, podFacts } from "./endpoints.js";
import type { Member } from "./members.js";
import type { NetworkPolicy, World } from "./policy.js";

export const NetworkPolicies = namespaced<NetworkPolicy>("networking.k8s.io/v1", "NetworkPolicy");

/** What policies are resolved against. A cluster with no policy does not pay for watching its pods. */
export class PolicySources {
  readonly #policies: Informer<NetworkPolicy>;
  readonly #facts = new Map<string | undefined, PodFacts>();
  #subjects?: { pods: Informer<Pod>; namespaces: Informer<Named<Namespace>> };

  constructor(
    readonly client: Client,
    readonly attachmentsFolder: string,
    readonly stop: AbortSignal,
    readonly changed: () => void,
  ) {
    this.#policies = follow(client, NetworkPolicies, stop).onChange(() => {
      this.#subjects ??= this.#followSubjects();
      changed();
    });
  }

  /** Undefined until everything has been listed, since rules made from half the pods could open or close too much. */
  world(self: Member, peers: Member[]): World | undefined {
    if (!this.#policies.listed) return undefined;
    const policies = this.#policies.list();
    if (policies.length === 0) return { policies, pods: [], namespaces: new Map() };
    if (!this.#subjects?.pods.listed || !this.#subjects.namespaces.listed) return undefined;
    return {
      policies,
      pods: podEndpoints([...this.#facts.values()], self, peers, readAttachments(this.attachmentsFolder)),
      namespaces: new Map(this.#subjects.namespaces.list().map(({ metadata }) => [metadata.name, metadata.labels])),
    };
  }

  #followSubjects(): { pods: Informer<Pod>; namespaces: Informer<Named<Namespace>> } {
    const { client, stop, changed } = this;
    watch(this.attachmentsFolder, { signal: stop }, changed);
    const unfinished = { fields: "status.phase!=Succeeded,status.phase!=Failed" };
    const pods = follow(client, Pods, stop, unfinished).onChange((pod, { before, gone }) => {
      const [known, facts] = [this.#facts.get(pod.metadata.uid), podFacts(pod)];
      if (before && before.metadata.uid !== pod.metadata.uid) this.#facts.delete(before.metadata.uid);
      if (gone) this.#facts.delete(pod.metadata.uid);
      else this.#facts.set(pod.metadata.uid, facts);
      // Every node holds every pod of the cluster, so the informer's copy is stripped of its bulk.
      Object.assign(pod, { spec: undefined, status: undefined, metadata: { ...pod.metadata, annotations: undefined } });
      if (gone || !isDeepStrictEqual(known, facts)) changed();
    });
    return { pods, namespaces: follow(client, Namespaces, stop).onChange(changed) };
  }
}
