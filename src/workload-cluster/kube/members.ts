import { membersLabels, readableLabel, sealedLabel, systemLabels } from "../../api/guardrails.js";
import { group, labels } from "../../api/names.js";
import { confiningPatch } from "../../api/policy-confinement.js";
import { Client } from "../../kube/client/client.js";
import { Informer } from "../../kube/client/informer.js";
import { shareContent } from "../../kube/client/sharing.js";
import { type Call, ignore, type Transport } from "../../kube/client/transport.js";
import { clusterWide, Namespaces, Secrets, ServiceAccounts } from "../../kube/objects/kinds.js";
import type { Kind, KubeObject, Ref } from "../../kube/objects/objects.js";
import { ClusterRoleBindings, ClusterRoles, RoleBindings } from "../../kube/objects/rbac.js";
import type { Grant, Inventory, MemberApi, Policy } from "../members.js";
import { requestToken } from "./access.js";
import { isFullyGuarded, isGuarded } from "./guardrails.js";
import { listAll } from "./informers.js";

const ownKinds: Kind[] = [ServiceAccounts, RoleBindings, ClusterRoles, ClusterRoleBindings];

const Policies = clusterWide<Policy>("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy");

const without = (keys: string[]): string => keys.map((key) => `!${key}`).join();

/** `kubectl apply` leaves a copy of a Secret's values there. */
function dropAnnotations({ metadata }: KubeObject): void {
  metadata.annotations = undefined;
}

/** Lists and watches only metadata. A CustomResourceDefinition can be a megabyte, of which the name is all that counts. */
class MetadataClient extends Client {
  override stream: Transport["stream"] = (call: Call, read) => {
    const form = call.query?.watch ? "PartialObjectMetadata" : "PartialObjectMetadataList";
    return super.stream({ ...call, headers: { accept: `application/json;as=${form};g=meta.k8s.io;v=v1` } }, read);
  };

  /** In this form, an empty list has `null` for its items. */
  override async json<T>(call: Call): Promise<T> {
    const page = await super.json<T & { items: unknown[] | null }>(call);
    return { ...page, items: page.items ?? [] };
  }
}

/** People's accounts in a cluster, and the rights that follow its namespaces and custom resources. */
export class KubeMembers implements MemberApi {
  readonly #own: Informer<KubeObject>[];
  readonly #others: Record<Exclude<keyof Inventory, "accounts" | "grants">, Informer<KubeObject>>;
  #started = false;

  constructor(
    readonly client: Client,
    readonly closed: AbortSignal,
    readonly changed: () => void,
  ) {
    const metadata = new MetadataClient(client.connection);
    closed.addEventListener("abort", () => void metadata.close());
    this.#own = ownKinds.map((kind) => new Informer(client, kind, { labels: membersLabels, compact: shareContent }));
    this.#others = {
      namespaces: new Informer<KubeObject>(metadata, Namespaces),
      definitions: new Informer(metadata, clusterWide("apiextensions.k8s.io/v1", "CustomResourceDefinition")),
      aggregatedApis: new Informer(metadata, clusterWide("apiregistration.k8s.io/v1", "APIService"), {
        labels: "!kube-aggregator.kubernetes.io/automanaged",
      }),
      allAccounts: new Informer<KubeObject>(metadata, ServiceAccounts),
      tokenSecrets: new Informer<KubeObject>(metadata, Secrets, { fields: "type=kubernetes.io/service-account-token" }),
      plainSecrets: new Informer<KubeObject>(metadata, Secrets, {
        labels: without([sealedLabel, readableLabel]),
        compact: dropAnnotations,
      }),
      addonRoles: new Informer<KubeObject>(client, ClusterRoles, { labels: labels.addon, compact: shareContent }),
      policies: new Informer<KubeObject>(client, Policies, { labels: without(systemLabels) }),
    };
  }

  async inventory(): Promise<Inventory> {
    const informers = [...this.#own, ...Object.values(this.#others)];
    if (!this.#started) for (const informer of informers) informer.onChange(this.changed).start(this.closed);
    this.#started = true;
    const [others] = await Promise.all([listAll(this.#others), ...this.#own.map((one) => one.synced(15_000))]);
    const [accounts = [], ...grants] = this.#own.map((informer) => informer.list());
    return { ...others, accounts, grants: grants.flat() };
  }

  isGuarded(): Promise<boolean> {
    return isGuarded(this.client);
  }

  isFullyGuarded(): Promise<boolean> {
    return isFullyGuarded(this.client);
  }

  /** Match conditions are merged by name, so the member's own `kubectl apply` and this leave each other alone. */
  async confine({ metadata, spec }: Policy): Promise<void> {
    // Its other lists are replaced whole. A policy that has changed meanwhile gets another pass.
    const patch = { metadata: { resourceVersion: metadata.resourceVersion }, spec: confiningPatch(spec) };
    const patched = await this.client
      .patch(Policies, metadata, patch, { style: "strategic-merge" })
      .catch(ignore(404, 409));
    if (patched) this.#others.policies.written(patched);
  }

  async issueToken(account: Ref, username: string, lifetimeMs: number): Promise<string> {
    const metadata = { ...account, labels: membersLabels, annotations: { [`${group}/person`]: username } };
    await this.client.apply(ServiceAccounts, { metadata });
    return requestToken(this.client, account, lifetimeMs);
  }

  async grant(grant: Grant): Promise<void> {
    const informer = this.#findInformer(grant);
    informer?.written(await this.client.apply(informer.kind, grant));
  }

  async remove(object: KubeObject): Promise<void> {
    const { plainSecrets } = this.#others;
    const informer = this.#findInformer(object) ?? (plainSecrets.get(object.metadata) && plainSecrets);
    if (informer && !(await this.client.delete(informer.kind, object.metadata))) informer.deleted(object);
  }

  #findInformer({ kind }: KubeObject): Informer<KubeObject> | undefined {
    return this.#own.find((informer) => informer.kind.kind === kind);
  }
}
