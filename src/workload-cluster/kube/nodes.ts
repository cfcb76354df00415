import { isDeepStrictEqual } from "node:util";
import type { Taint } from "kubernetes-types/core/v1.js";
import { systemLabel } from "../../api/guardrails.js";
import { labels, taints } from "../../api/names.js";
import { joinUser } from "../../bootstrap/node.js";
import { type Client, pathOf } from "../../kube/client/client.js";
import { Informer } from "../../kube/client/informer.js";
import { ignore } from "../../kube/client/transport.js";
import { type Node, Nodes, type Pod, Pods, type SigningRequest, SigningRequests } from "../../kube/objects/kinds.js";
import type { Labels, Ref } from "../../kube/objects/objects.js";
import { type Access, ClusterRoleBindings, rbacBinding } from "../../kube/objects/rbac.js";
import type {
  ClusterAccess,
  EvictionRefusal,
  Joiner,
  JoinerRef,
  NodeApi,
  WorkloadNode,
  WorkloadPod,
} from "../workload-cluster.js";
import { grantKubeletAccess } from "./access.js";
import { evict } from "./evictions.js";
import { nodeState, podState } from "./node-state.js";
import { answer, entitlement, isOpen } from "./signing.js";
import { pastWebhooks } from "./webhooks.js";

const machineLabel = "sendan.dev/machine";
const permitPrefix = "sendan:join:";

/** The binding that lets a machine ask for its first certificate. Members cannot touch one of such a name. */
function permitRef({ id }: JoinerRef): Ref {
  return { name: permitPrefix + id };
}

/** A cluster's Nodes, from their join to their removal. */
export class KubeNodes implements NodeApi {
  readonly #nodes: Informer<Node>;
  readonly #permits: Informer<Access>;
  readonly #requests: Informer<SigningRequest>;

  constructor(
    readonly client: Client,
    readonly access: ClusterAccess,
    changed: (name: string) => void,
  ) {
    this.#nodes = new Informer(client, Nodes).onChange((node, { before, gone }) => {
      if (gone || !before || !isDeepStrictEqual(nodeState(before), nodeState(node))) changed(node.metadata.name);
    });
    this.#permits = new Informer(client, ClusterRoleBindings, { labels: machineLabel }).onChange(({ metadata }) =>
      changed(metadata.labels?.[machineLabel] ?? ""),
    );
    this.#requests = new Informer(client, SigningRequests).onChange(({ spec }) => {
      const [, kind, name = ""] = spec.username?.split(":") ?? [];
      if (kind === "node" || kind === "sendan-join") changed(name);
    });
  }

  get informers(): (Informer<Node> | Informer<Access> | Informer<SigningRequest>)[] {
    return [this.#nodes, this.#permits, this.#requests];
  }

  /** Every Node, as the API has it. */
  all(): Node[] {
    return this.#nodes.list();
  }

  get(name: string): WorkloadNode | undefined {
    const node = this.#nodes.get({ name });
    return node && nodeState(node);
  }

  list(): WorkloadNode[] {
    return this.#nodes
      .list()
      .filter(({ metadata }) => metadata.labels?.[labels.cluster])
      .map(nodeState);
  }

  async fetch(name: string): Promise<WorkloadNode | undefined> {
    const node = await this.client.get(Nodes, { name });
    return node && nodeState(node);
  }

  joinState(joiner: Joiner): { mayJoin: boolean; awaitsCertificate: boolean } {
    return { mayJoin: this.#mayJoin(joiner), awaitsCertificate: this.#openRequests(joiner).length > 0 };
  }

  joiners(): JoinerRef[] {
    return this.#permits
      .list()
      .filter(({ metadata }) => metadata.name.startsWith(permitPrefix))
      .map(({ metadata }) => ({
        name: metadata.labels?.[machineLabel] ?? "",
        id: metadata.name.slice(permitPrefix.length),
      }));
  }

  async allowJoin(joiner: Joiner): Promise<void> {
    const metadata = { ...permitRef(joiner), labels: { [machineLabel]: joiner.name, [systemLabel]: "join" } };
    const permit = rbacBinding(metadata, "system:node-bootstrapper", [{ kind: "User", name: joinUser(joiner) }]);
    await grantKubeletAccess(this.client);
    this.#permits.written(await this.client.apply(ClusterRoleBindings, permit));
  }

  async signCertificates(joiner: Joiner): Promise<void> {
    for (const request of this.#openRequests(joiner)) {
      this.#requests.written(await answer(this.client, this.access, request, joiner, this.#mayJoin(joiner)));
    }
  }

  async revokeJoin(joiner: JoinerRef): Promise<void> {
    const permit = this.#permits.get(permitRef(joiner));
    await this.client.delete(ClusterRoleBindings, permitRef(joiner));
    if (permit) this.#permits.deleted(permit);
  }

  admit(name: string, labels: Labels, providerId?: string): Promise<void> {
    return this.#retaint(name, (all) => all.filter(({ key }) => key !== taints.joining), labels, providerId);
  }

  answers(name: string): Promise<boolean> {
    const health = this.client.text({ path: pathOf(Nodes, { name }, "proxy/healthz"), timeoutMs: 3000 });
    return health.then(Boolean, () => false);
  }

  async cordon(name: string): Promise<void> {
    const patch = { spec: { unschedulable: true } };
    this.#nodes.written(await pastWebhooks(this.client, (client) => client.patch(Nodes, { name }, patch)));
  }

  async pods(name: string): Promise<WorkloadPod[]> {
    return (await this.#podsOn(name)).flatMap((pod) => podState(pod, this.#nodes.get({ name }), Date.now()) ?? []);
  }

  evict(pod: WorkloadPod, { healing }: { healing: boolean }): Promise<EvictionRefusal | undefined> {
    return evict(this.client, pod, healing);
  }

  /** An admission policy may refuse a deletion, and yet allow an eviction. */
  async stopPod(pod: WorkloadPod): Promise<void> {
    await pastWebhooks(this.client, (client) => client.delete(Pods, pod)).catch(async (error) => {
      if (await evict(this.client, pod, true)) throw error;
    });
  }

  stopDaemons(name: string): Promise<void> {
    const leaving = { key: taints.leaving, effect: "NoExecute" };
    return this.#retaint(name, (all) => [...all.filter(({ key }) => key !== leaving.key), leaving]);
  }

  /** Kubernetes would wait a minute before it let the pods' controllers start them elsewhere. */
  async remove(name: string): Promise<void> {
    await this.cordon(name).catch(ignore(404));
    await pastWebhooks(this.client, async (client) => {
      // Kubernetes would wait six minutes to detach a volume that the kubelet last reported as mounted.
      await client
        .patch(Nodes, { name }, { status: { volumesInUse: null } }, { subresource: "status" })
        .catch(ignore(404));
      const purge = async (): Promise<unknown> =>
        Promise.all(
          (await this.#podsOn(name)).map(({ metadata }) => client.delete(Pods, metadata, { gracePeriodSeconds: 0 })),
        );
      await purge();
      await client.delete(Nodes, { name });
      // DaemonSets make their pods again for as long as they see the Node.
      await purge();
    });
  }

  #podsOn(name: string): Promise<Pod[]> {
    return this.client.list(Pods, { fields: `spec.nodeName=${name}` });
  }

  #mayJoin(joiner: Joiner): boolean {
    return this.#permits.get(permitRef(joiner)) !== undefined;
  }

  #openRequests(joiner: Joiner): SigningRequest[] {
    const mayJoin = this.#mayJoin(joiner);
    return this.#requests.list().filter((request) => isOpen(request) && entitlement(request, joiner, mayJoin));
  }

  /** Taints are one list that Kubernetes writes too, so the patch holds only for the version that was read. */
  async #retaint(
    name: string,
    change: (taints: Taint[]) => Taint[],
    labels?: Labels,
    providerId?: string,
  ): Promise<void> {
    const node = await this.client.get(Nodes, { name });
    if (!node) return;
    const metadata = { resourceVersion: node.metadata.resourceVersion, labels };
    // Kubernetes refuses to change an ID that is set.
    const providerID = node.spec?.providerID || providerId;
    const patch = { metadata, spec: { taints: change(node.spec?.taints ?? []), providerID } };
    const patched = await pastWebhooks(this.client, (client) => client.patch(Nodes, { name }, patch)).catch(
      ignore(409),
    );
    if (patched) this.#nodes.written(patched);
    else await this.#retaint(name, change, labels, providerId);
  }
}
