import { randomBytes } from "node:crypto";
import { Failure, InputError } from "../../errors.js";
import { type Client, pathOf } from "../../kube/client/client.js";
import { hasCode, ignore } from "../../kube/client/transport.js";
import {
  DaemonSets,
  type Ingress,
  Ingresses,
  Namespaces,
  Pods,
  Secrets,
  ServiceAccounts,
} from "../../kube/objects/kinds.js";
import type { KubeObject, Labels } from "../../kube/objects/objects.js";
import { waitFor } from "../../time.js";
import { kindAndName } from "../manifest/fields.js";
import { isExposed, scratchCopy, serves } from "./copy.js";
import { type Allowances, isolate, outsideHosts } from "./isolation.js";

const scratchLabel = "sendan.dev/rightsize-scratch";

/** The DaemonSets of the pod networks that enforce NetworkPolicies. Others, such as Flannel, ignore them. */
const enforcers =
  /^(overlay|calico-node|(rke2-)?canal|cilium|anetd|antrea-agent|kube-router|weave-net|ovnkube-node|azure-npm|kube-ovn-cni|kube-network-policies)$/;

const removal = { timeoutMs: 120_000, intervalMs: 500 };

/** A namespace that holds a copy of a manifest for the length of a run. */
export class Scratch {
  readonly namespace = `rightsize-${randomBytes(4).toString("hex")}`;
  /** What is deployed, and how that differs from the manifest. */
  objects: KubeObject[] = [];
  readonly notes: string[] = [];
  #labels: Labels = {};
  /** A create that fails may still have happened, so this is set before it. */
  mayExist = false;

  constructor(private readonly client: Client) {}

  /** Works out what to deploy, and changes nothing. `home` is the namespace that the manifest is for. */
  async prepare(manifest: readonly KubeObject[], home: string, allowed: Allowances, url?: string): Promise<void> {
    const namespaced: KubeObject[] = [];
    for (const object of manifest) {
      const kind = await this.client.discover(object).catch(ignore(404));
      if (kind?.namespaced) namespaced.push(object);
    }
    const host = url && new URL(url).hostname;
    const copy = scratchCopy(namespaced, { from: home, to: this.namespace, host });
    const { objects, emptied } = isolate(copy, this.namespace, allowed);
    this.objects = objects;
    const deployed = new Set(this.objects.map(kindAndName));
    const leftOut = manifest.map(kindAndName).filter((title) => !deployed.has(title));
    const hint = copy.some((object) => !deployed.has(kindAndName(object)))
      ? " --copy-kind adds a custom resource."
      : "";
    if (leftOut.length > 0) this.notes.push(`Left out of the copy: ${leftOut.join(", ")}.${hint}`);
    if (emptied.length > 0) this.notes.push(`The copy has empty volumes in place of: ${emptied.join(", ")}.`);
    if (!allowed.egress.includes("anywhere")) await this.#checkIsolation();
    if (host) await this.#checkReachable(host);

    const written = manifest.find(({ kind, metadata }) => kind === "Namespace" && metadata.name === home);
    const original = written ?? (await this.client.get(Namespaces, { name: home }).catch(ignore(403)));
    // Any other label could bring the copy under a network policy or gateway that selects the real namespace.
    const security = Object.entries(original?.metadata.labels ?? {}).filter(([key]) => key.startsWith("pod-security."));
    this.#labels = { ...Object.fromEntries(security), [scratchLabel]: "true" };
  }

  async deploy(objects: readonly KubeObject[], signal: AbortSignal): Promise<void> {
    const { client, namespace } = this;
    this.mayExist = true;
    await client.create(Namespaces, { metadata: { name: namespace, labels: this.#labels } }).catch((error) => {
      if (!hasCode(error, 401, 403)) throw error;
      this.mayExist = false;
      throw new Failure(`cannot make a scratch namespace: ${error.message}. Deploy the manifest, and pass --live.`);
    });
    // Until it has this account, a namespace refuses pods.
    const account = () => client.get(ServiceAccounts, { namespace, name: "default" });
    await waitFor("the namespace's default account", account, { signal });
    // Rights to Secrets may be granted namespace by namespace, a moment after each is made.
    if (objects.some(({ kind }) => kind === "Secret")) {
      const probe = () => client.list(Secrets, { namespace });
      await waitFor("the right to the namespace's Secrets", probe, { timeoutMs: 15_000, signal });
    }
    for (const object of objects) {
      await client.applyAny(object, { signal }).catch((error) => {
        if (!hasCode(error, 400, 403, 422, 500)) throw error;
        const message = `the cluster refuses ${kindAndName(object)}: ${error.message}`;
        throw error.code === 403 ? new Failure(message) : new InputError(`${message}. Correct the manifest.`);
      });
    }
  }

  /** It cannot be aborted, because it is what runs after Ctrl-C. */
  async remove(): Promise<void> {
    const { client, namespace } = this;
    const gone = async () => {
      if (!(await client.delete(Namespaces, { name: namespace }).catch((error) => ignore(409)(error) ?? true)))
        return true;
      // Nothing in a copy is worth a graceful end, and many programs sit out the whole grace period.
      await client.text({ method: "DELETE", path: pathOf(Pods, { namespace }), body: { gracePeriodSeconds: 1 } });
      return false;
    };
    await waitFor(`the namespace ${namespace} to go`, gone, removal).catch((error) => {
      throw new Failure(`${error.message}. Run: kubectl delete namespace ${namespace}`);
    });
    this.mayExist = false;
  }

  async #checkIsolation(): Promise<void> {
    const agents = await this.client.list(DaemonSets).catch(ignore(403));
    const hosts = outsideHosts(this.objects, this.namespace).slice(0, 10).join(", ");
    if (agents?.some(({ metadata }) => enforcers.test(metadata.name))) {
      const named = hosts && `, such as ${hosts}`;
      this.notes.push(`The copy can reach nothing outside its namespace${named}, unless --allow-egress names it.`);
      return;
    }
    const doubt = "Sendan sees no pod network here that enforces a NetworkPolicy";
    if (!hosts) return void this.notes.push(`${doubt}, so the copy may reach whatever its program knows of.`);
    throw new InputError(
      `the copy could write to ${hosts}: ${doubt}. If it may, pass --allow-egress anywhere. Otherwise point the manifest at test services, or use --live.`,
    );
  }

  async #checkReachable(host: string): Promise<void> {
    if (!isExposed(this.objects)) {
      throw new InputError(
        `--url cannot reach a copy of this manifest, which has no Ingress for ${host} and no published Service. Load the copy with --service, or the real one with --live.`,
      );
    }
    const hasHost = (ingress: Ingress) => ingress.spec?.rules?.some((rule) => serves(rule, host));
    if (!this.objects.some(({ kind }) => kind === "Ingress")) return;
    const owner = (await this.client.list(Ingresses)).find(hasHost)?.metadata;
    if (!owner) return;
    throw new InputError(
      `${host} is served by the Ingress ${owner.namespace}/${owner.name}, and a copy would take its traffic. Load the copy with --service, or the real one with --live.`,
    );
  }
}
