import { isDeepStrictEqual } from "node:util";
import { labels } from "../../api/names.js";
import { type Client, pathOf } from "../../kube/client/client.js";
import { Informer } from "../../kube/client/informer.js";
import { shareContent } from "../../kube/client/sharing.js";
import { ApiError, hasCode, ignore, unhurriedMs } from "../../kube/client/transport.js";
import type { Kind, KubeObject } from "../../kube/objects/objects.js";
import { waitFor } from "../../time.js";
import type { AddonApi, KindName } from "../workload-cluster.js";

/** The add-ons' objects in a cluster. Each kind in use is watched, so that a deleted or edited one is noticed at once. */
export class KubeAddons implements AddonApi {
  readonly #informers = new Map<string, { informer: Informer<KubeObject>; stop: AbortController }>();

  constructor(
    readonly client: Client,
    readonly closed: AbortSignal,
    readonly changed: () => void,
    readonly label: string = labels.addon,
  ) {
    closed.addEventListener("abort", () => {
      for (const { stop } of this.#informers.values()) stop.abort();
    });
  }

  async installed(kinds: KindName[]): Promise<KubeObject[]> {
    // A kind that the cluster lacks has no objects: its definition may be about to be applied.
    const informers = await Promise.all(kinds.map((kind) => this.#informer(kind).catch(ignore(404))));
    return informers.flatMap((informer) => informer?.list() ?? []);
  }

  async wouldChange(object: KubeObject): Promise<boolean> {
    // What the server refuses counts as changed, so that applying it reports why, and holds up nothing else.
    const applied = await this.client.applyAny(object, { dryRun: true }).catch((error) => {
      if (!(error instanceof ApiError)) throw error;
    });
    if (!applied) return true;
    const live = (await this.#informer(object)).get(applied.metadata);
    return !live || !isDeepStrictEqual(content(applied), content(live));
  }

  async apply(object: KubeObject): Promise<void> {
    // An apply that is cut off keeps the address that it took for a Service, and in 1.33 nothing ever frees that.
    const applied = await this.client.applyAny(object, {
      timeoutMs: object.kind === "Service" ? unhurriedMs : undefined,
    });
    (await this.#informer(object)).written(applied);
  }

  async remove(object: KubeObject): Promise<void> {
    const { kind = "", metadata } = object;
    // A workload then stays until its pods have gone, and so keeps what they need, and holds back its replacement.
    const hasPods = ["DaemonSet", "Deployment", "StatefulSet", "Job"].includes(kind);
    const body = { propagationPolicy: hasPods ? "Foreground" : "Background", preconditions: { uid: metadata.uid } };
    const path = pathOf(await this.client.discover(object), metadata);
    const answer = await this.client.json<KubeObject>({ method: "DELETE", path, body }).catch(ignore(404, 409));
    const informer = await this.#informer(object);
    if (answer?.metadata.deletionTimestamp) informer.written(answer);
    else informer.deleted(object);
  }

  async #informer(name: Partial<KindName>): Promise<Informer<KubeObject>> {
    const kind = await this.client.discover(name);
    const key = `${kind.apiVersion} ${kind.kind}`;
    this.closed.throwIfAborted();
    const { informer, stop } = this.#informers.get(key) ?? this.#watch(kind);
    this.#informers.set(key, { informer, stop });
    const settled = (): boolean => informer.listed || informer.error !== undefined;
    await waitFor(`the list of ${kind.plural}`, settled, { timeoutMs: 15_000, intervalMs: 10 });
    if (hasCode(informer.error, 404)) {
      // The kind's definition has been deleted, and its objects with it. It may come back.
      stop.abort();
      this.#informers.delete(key);
      throw informer.error;
    }
    return informer.synced(15_000);
  }

  #watch(kind: Kind): { informer: Informer<KubeObject>; stop: AbortController } {
    const stop = new AbortController();
    const informer = new Informer(this.client, kind, { labels: this.label, compact: shareContent });
    return { informer: informer.onChange(this.changed).start(stop.signal), stop };
  }
}

function content({ metadata, ...rest }: KubeObject): object {
  return { ...rest, status: undefined, labels: metadata.labels, annotations: metadata.annotations };
}
