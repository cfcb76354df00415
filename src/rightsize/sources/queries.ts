// The PromQL that is asked of cAdvisor's and kube-state-metrics' series.
import { InputError } from "../../errors.js";
import type { Target } from "./owners.js";
import { podNamePattern } from "./pod-names.js";
import type { Range } from "./prometheus-api.js";

export interface Selection extends Range {
  /** Further labels that every series must have, such as the cluster's in a shared store. */
  labels?: Record<string, string>;
}

type Queries = Record<
  "series" | "memory" | "cpu" | "cpuPeak" | "oomKilled" | "sigkilled" | "limitWhenKilled" | "owners",
  string
>;

const byContainer = "by (namespace, pod, container)";
const sameContainer = "on (namespace, pod, container)";
/** A rate needs two scrapes, and some servers scrape only every two minutes. */
const shortestWindowMs = 300_000;

export function selector({ labels }: Selection, namespace: string | undefined, ...more: string[]): string {
  const matchers = Object.entries({ ...labels, ...(namespace && { namespace }) }).map(([label, value]) => {
    if (!/^[a-zA-Z_]\w*$/.test(label)) throw new InputError(`"${label}" is not the name of a Prometheus label.`);
    return `${label}=${JSON.stringify(value)}`;
  });
  return `{${[...matchers, ...more].join(", ")}}`;
}

function wholeRange({ start, end }: Range): string {
  return `${Math.ceil((end - start) / 1000)}s`;
}

/** The last value of every series that there was at any time in the range. */
export function lastInRange(series: string, range: Range): string {
  return `last_over_time(${series}[${wholeRange(range)}])`;
}

/** The working set leaves out the page cache that the kernel can drop, and is what the kubelet evicts by. */
export function queriesFor(target: Target, selection: Selection): Queries {
  const { step } = selection;
  const { name, kind, podNames } = target;
  const pods = name === undefined ? [] : [`pod=~${JSON.stringify(podNames ?? podNamePattern({ name, kind }))}`];
  // Series without a container are the sums of whole pods, and POD is the sandbox.
  const select = (...more: string[]) =>
    selector(selection, target.namespace, ...pods, 'container!=""', 'container!="POD"', ...more);
  // `max`, because a container that has restarted, or is scraped by two jobs, has several series at once.
  const each = (query: string) => `max ${byContainer} (${query})`;
  const window = `[${Math.max(step, shortestWindowMs) / 1000}s]`;
  const rose = (counter: string) => `${each(`increase(${counter}${select()}${window})`)} > 0`;
  const endedAs = (metric: string, reason: string) =>
    `${each(`max_over_time(${metric}${select(`reason="${reason}"`)}${window})`)} == 1`;
  const status = (field: string) => ["container", "init_container"].map((type) => `kube_pod_${type}_status_${field}`);

  const restarted = `(${status("restarts_total").map(rose).join(" or ")})`;
  const lastReason = status("last_terminated_reason").map((metric) => `${metric}${select('reason="OOMKilled"')} == 1`);
  const oomKilled = [
    rose("container_oom_events_total"),
    `(${restarted} and ${sameContainer} (${lastReason.join(" or ")}))`,
    // A container that is not restarted has no last state.
    ...status("terminated_reason").map((metric) => endedAs(metric, "OOMKilled")),
  ].join(" or ");
  const exitCode = `kube_pod_container_status_last_terminated_exitcode${select()} == 137`;
  const sigkilled = `(${restarted} and ${sameContainer} ${exitCode}) unless ${sameContainer} (${oomKilled})`;
  const limits = `container_spec_memory_limit_bytes${select()} or kube_pod_container_resource_limits${select('resource="memory"')}`;
  const workingSet = `container_memory_working_set_bytes${select()}`;
  const cpu = `container_cpu_usage_seconds_total${select()}`;
  return {
    series: lastInRange(workingSet, selection),
    owners: lastInRange(`kube_pod_owner${selector(selection, target.namespace, ...pods)}`, selection),
    memory: each(`max_over_time(${workingSet}[${step / 1000}s])`),
    cpu: `1000 * ${each(`rate(${cpu}${window})`)}`,
    cpuPeak: `1000 * ${each(`max_over_time(rate(${cpu}[2m])[${wholeRange(selection)}:${step / 1000}s])`)}`,
    oomKilled,
    sigkilled,
    limitWhenKilled: `${each(limits)} and ${sameContainer} ((${oomKilled}) or (${sigkilled}))`,
  };
}
