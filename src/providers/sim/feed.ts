// One stream of changes for all clusters stands in for the watches that the manager keeps on each real one.
import { randomUUID } from "node:crypto";
import { membersLabels } from "../../api/guardrails.js";
import type { Service } from "../../kube/objects/kinds.js";
import { hasLabels, type KubeObject } from "../../kube/objects/objects.js";
import type { Clock } from "../../time.js";
import type { WorkloadNode } from "../../workload-cluster/workload-cluster.js";
import { listHosted } from "./hosting.js";
import { workloadNode } from "./nodes.js";
import { objectKey, reportedStatus } from "./objects.js";
import type { Scene } from "./scene.js";
import { schedulingStamp } from "./scheduling.js";

/** What a `WorkloadCluster` holds in memory of a cluster, by a key such as `node/NAME`. It is empty while the API is away. */
export type View = Map<string, Entry>;

export type Entry =
  | { of: "reachability"; address?: string }
  | { of: "node"; name: string; node?: WorkloadNode; mayJoin: boolean; awaitsCertificate: boolean }
  | { of: "services"; service: Service }
  | { of: "scheduling" }
  | { of: "addons" | "members" | "hosting"; object: KubeObject & { status?: object } };

/** Without an entry, the key is gone. */
export type Change = { cluster: string; key: string; entry?: Entry };

export interface Position {
  /** Differs after each start of the world's process. */
  epoch: string;
  count: number;
}

export interface Batch {
  position: Position;
  /** The changes are all that there is, and replace what the reader had. */
  whole: boolean;
  changes: Change[];
}

interface Published {
  entry: Entry;
  /** Differs whenever the entry does, and is cheaper to make. */
  stamp: string;
  /** When it was last seen. */
  round: number;
}

const keptChanges = 50_000;
const longestWaitMs = 10_000;

export class Feed {
  readonly #epoch = randomUUID();
  readonly #views = new Map<string, Map<string, Published>>();
  readonly #waiting = new Set<() => void>();
  #log: Change[] = [];
  #dropped = 0;
  #rounds = 0;

  constructor(readonly clock: Clock) {}

  get position(): Position {
    return { epoch: this.#epoch, count: this.#dropped + this.#log.length };
  }

  /** Logs how the cluster differs from when it was last published. */
  publish(scene: Scene): void {
    const cluster = scene.cluster.id;
    const view = this.#views.get(cluster) ?? new Map<string, Published>();
    const { length } = this.#log;
    const round = ++this.#rounds;
    showEntries(scene, (key, stamp, make) => {
      const known = view.get(key);
      if (known?.stamp === stamp) {
        known.round = round;
        return;
      }
      const entry = make();
      view.set(key, { entry, stamp, round });
      this.#log.push({ cluster, key, entry });
    });
    for (const [key, published] of view) {
      if (published.round !== round && view.delete(key)) this.#log.push({ cluster, key });
    }
    if (this.#log.length === length) return;
    if (view.size > 0) this.#views.set(cluster, view);
    else this.#views.delete(cluster);

    if (this.#log.length > 2 * keptChanges) this.#dropped += this.#log.splice(0, keptChanges).length;
    for (const wake of this.#waiting) wake();
  }

  /** What has happened since. If nothing has, it waits a while for something to. */
  async changes(since?: Position): Promise<Batch> {
    if (since?.epoch === this.#epoch && since.count === this.position.count) await this.#next();
    const { position } = this;
    if (since?.epoch === this.#epoch && since.count >= this.#dropped) {
      return { position, whole: false, changes: this.#log.slice(since.count - this.#dropped) };
    }
    const changes = [...this.#views].flatMap(([cluster, view]) =>
      [...view].map(([key, { entry }]) => ({ cluster, key, entry })),
    );
    return { position, whole: true, changes };
  }

  #next(): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#waiting.delete(wake);
        cancel();
        resolve();
      };
      const cancel = this.clock.after(longestWaitMs, wake);
      this.#waiting.add(wake);
    });
  }
}

function showEntries(scene: Scene, show: (key: string, stamp: string, make: () => Entry) => void): void {
  const content = scene.served?.content;
  if (!content) return;
  const { nodes, tokens, addons, services = {} } = content;
  const asking = scene.servers.filter(({ kubelet }) => kubelet === "asking").map(({ name }) => name);
  for (const name of new Set([...Object.keys(nodes), ...Object.keys(tokens), ...asking])) {
    const node = nodes[name];
    const join = { mayJoin: name in tokens, awaitsCertificate: asking.includes(name) };
    const state =
      node && `${node.ready} ${node.silent} ${node.fault} ${node.pressure?.since} ${node.cordoned} ${node.taints}`;
    const make = (): Entry => ({ of: "node", name, node: node && workloadNode(name, node), ...join });
    show(`node/${name}`, `${state} ${join.mayJoin} ${join.awaitsCertificate}`, make);
  }
  for (const [key, installed] of Object.entries(addons)) {
    const { object, generation, appliedAt } = installed;
    const status = reportedStatus(scene, content, installed);
    const make = (): Entry => ({
      of: hasLabels(object, membersLabels) ? "members" : "addons",
      object: { ...object, metadata: { ...object.metadata, generation }, status },
    });
    show(`addon/${key}`, `${generation} ${appliedAt} ${status && JSON.stringify(status)}`, make);
  }
  for (const [key, { service }] of Object.entries(services)) {
    show(`service/${key}`, JSON.stringify(service), () => ({ of: "services", service }));
  }
  for (const [id, plane] of Object.entries(scene.cluster.planes ?? {})) {
    for (const object of listHosted(id, plane)) {
      const { metadata, status } = object;
      const stamp = `${metadata.generation} ${metadata.deletionTimestamp} ${status && JSON.stringify(status)}`;
      show(`hosted/${objectKey(object)}`, stamp, () => ({ of: "hosting", object }));
    }
  }
  if (content.workloads.length > 0) show("scheduling", schedulingStamp(scene, content), () => ({ of: "scheduling" }));
  const address = scene.apiBalancer?.address;
  show("api", String(address), () => ({ of: "reachability", address }));
}
