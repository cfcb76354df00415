import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { Providers } from "../../api/provider.js";
import { recipientsRef, uncollectedKeyIn } from "../../domain/recovery.js";
import { newestRestorePoint } from "../../domain/restores.js";
import type { Store } from "../../kube/client/store.js";
import type { WorkQueue } from "../../kube/controller/queue.js";
import { conditionOfState, currentCondition } from "../../kube/objects/conditions.js";
import { Secrets } from "../../kube/objects/kinds.js";
import { createdAt, type KubeObject } from "../../kube/objects/objects.js";
import { type Cloud, CloudError } from "../../providers/drivers.js";
import { parseDuration } from "../../time.js";

/** What only the replica that leads knows. */
interface Term {
  store: Store;
  queues: Map<string, WorkQueue>;
  holds(cluster: Cluster | undefined): boolean;
}

type Sample = [labels: Record<string, string>, value: number | undefined];

const buckets = [0.005, 0.05, 0.25, 1, 5, 30];
const seconds = (time?: string): number | undefined => (time ? Date.parse(time) / 1000 : undefined);
const age = (time: string | undefined, orOf: KubeObject): number =>
  Date.now() / 1000 - (seconds(time) ?? createdAt(orOf) / 1000);

/** The manager's Prometheus metrics. Those of the fleet are read from the caches when they are asked for. */
export class Metrics {
  readonly registry = new Registry();
  #term?: Term;

  readonly #passes = this.#histogram("sendan_pass_seconds", "How long passes take.", ["controller"]);
  readonly #errors = this.#counter("sendan_pass_errors_total", "Passes that ended in an error.", ["controller"]);
  readonly #calls = this.#counter("sendan_cloud_calls_total", "Calls to clouds' drivers.", [
    "provider",
    "call",
    "result",
  ]);
  readonly #callTime = this.#histogram("sendan_cloud_call_seconds", "How long calls to clouds take.", ["provider"]);

  /** `shard` is left out for the default one. */
  constructor(shard?: string) {
    const shardLabel: Record<string, string> = shard ? { shard } : {};
    collectDefaultMetrics({ register: this.registry });
    this.#gauge("sendan_leader", "1 on the replica whose controllers run.", ["shard"], () => [
      [shardLabel, this.#term ? 1 : 0],
    ]);
    this.#gauge("sendan_queue_depth", "Objects that wait for a pass.", ["controller"], () =>
      [...(this.#term?.queues ?? [])].map(([controller, queue]) => [{ controller }, queue.depth]),
    );
    this.#gauge("sendan_provider_ready", "1 if the Provider is Ready.", ["provider"], () =>
      (this.#term?.store.list(Providers) ?? []).map((provider) => [
        { provider: provider.metadata.name },
        Number(currentCondition(provider).state === "ready"),
      ]),
    );
    this.#gauge(
      "sendan_manager_backup_age_seconds",
      "The age of the manager's newest backup in the Provider's store, or the Provider's own if there is none.",
      ["provider"],
      () =>
        (this.#term?.holds(undefined) ? this.#term.store.list(Providers) : []).map((provider) => [
          { provider: provider.metadata.name },
          provider.spec.backups && age(provider.status?.managerBackup?.takenAt, provider),
        ]),
    );
    this.#gauge("sendan_recovery_key_uncollected", "1 while only the manager has its recovery key.", [], () =>
      this.#term?.holds(undefined)
        ? [[{}, uncollectedKeyIn(this.#term.store.get(Secrets, recipientsRef)) ? 1 : 0]]
        : [],
    );
    this.#gauge("sendan_clusters", "Clusters, by the condition that is true.", ["condition"], () =>
      (this.#term ? (["ready", "waiting", "stalled"] as const) : []).map((state) => [
        { condition: conditionOfState[state] },
        this.#clusters().filter((cluster) => currentCondition(cluster).state === state).length,
      ]),
    );
    this.#gauge(
      "sendan_cluster_condition",
      "1 for the condition that is true.",
      ["tenant", "cluster", "condition"],
      () =>
        this.#clusters().map((cluster) => [
          { ...metricLabels(cluster), condition: conditionOfState[currentCondition(cluster).state] },
          1,
        ]),
    );
    this.#clusterGauge("certificate_expiry_timestamp_seconds", "When its first certificate expires.", ({ status }) =>
      seconds(status?.certificatesExpire),
    );
    this.#clusterGauge(
      "certificate_lifetime_seconds",
      "How long its certificates last.",
      ({ spec }) => parseDuration(spec.certificateLifetime) / 1000,
    );
    this.#clusterGauge(
      "backup_age_seconds",
      "The age of its newest good backup, or its own if it has none.",
      (cluster) => (this.#isBackedUp(cluster) ? age(cluster.status?.lastBackup, cluster) : undefined),
    );
    this.#clusterGauge(
      "restore_point_age_seconds",
      "The age of the newest point that it can be restored to, or 0 while that is under a minute.",
      (cluster) => {
        const now = Date.now();
        const isDue = this.#isBackedUp(cluster) && cluster.status?.founded;
        return isDue ? (now - (newestRestorePoint(cluster, now) ?? createdAt(cluster))) / 1000 : undefined;
      },
    );
    this.#clusterGauge(
      "backups_damaged",
      "Its backups, and files of its changes, that a check found damaged.",
      ({ status }) => Number(status?.damagedBackups?.length ?? 0) + (status?.archive?.damaged?.length ?? 0),
    );
    this.#clusterGauge("volume_backup_failing", "1 if its newest backup lacks volumes, or has damaged ones.", (one) =>
      Number(one.status?.volumeBackupProblem !== undefined),
    );
    this.#clusterGauge("has_backup_store", "1 if its Provider has a store.", (one) => Number(this.#isBackedUp(one)));
    this.#clusterGauge(
      "backup_interval_seconds",
      "The time between its scheduled backups.",
      ({ spec }) => parseDuration(spec.backup.every) / 1000,
    );
  }

  follow(term: Term | undefined): void {
    this.#term = term;
  }

  passEnded(controller: string, tookMs: number, failed: boolean): void {
    this.#passes.observe({ controller }, tookMs / 1000);
    this.#errors.inc({ controller }, Number(failed));
  }

  /** The same cloud, with every call of its drivers counted and timed. */
  counting(provider: string, cloud: Cloud): Cloud {
    const counted = <T extends object>(target: T, prefix: string): T =>
      new Proxy(target, {
        get: (_, name: string) => {
          const member: unknown = Reflect.get(target, name);
          if (typeof member !== "function") return member instanceof Object ? counted(member, `${name}.`) : member;
          return (...args: unknown[]) => this.#call(provider, prefix + name, () => member.apply(target, args));
        },
      });
    return counted(cloud, "");
  }

  async #call(provider: string, call: string, work: () => Promise<unknown>): Promise<unknown> {
    const end = this.#callTime.startTimer({ provider });
    let result = "ok";
    try {
      return await work();
    } catch (error) {
      result = error instanceof CloudError ? error.kind : "unavailable";
      throw error;
    } finally {
      end();
      this.#calls.inc({ provider, call, result });
    }
  }

  #clusters(): Cluster[] {
    return this.#term?.store.list(Clusters).filter(this.#term.holds) ?? [];
  }

  #isBackedUp({ spec }: Cluster): boolean {
    return this.#term?.store.get(Providers, { name: spec.provider })?.spec.backups !== undefined;
  }

  #clusterGauge(name: string, help: string, value: (cluster: Cluster) => number | undefined): void {
    this.#gauge(`sendan_cluster_${name}`, help, ["tenant", "cluster"], () =>
      this.#clusters().map((cluster) => [metricLabels(cluster), value(cluster)]),
    );
  }

  #gauge(name: string, help: string, labelNames: string[], samples: () => Sample[]): void {
    const collect = (): void => {
      gauge.reset();
      for (const [labels, value] of samples()) if (value !== undefined) gauge.set(labels, value);
    };
    const gauge = new Gauge({ name, help, labelNames, collect, registers: [this.registry] });
  }

  #counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name, help, labelNames, registers: [this.registry] });
  }

  #histogram(name: string, help: string, labelNames: string[]): Histogram {
    return new Histogram({ name, help, labelNames, buckets, registers: [this.registry] });
  }
}

/** Not `namespace`, which Prometheus gives to the namespace of the pod that it scrapes. */
function metricLabels({ metadata }: Cluster): Record<string, string> {
  return { tenant: String(metadata.namespace), cluster: metadata.name };
}
