// Workloads, their requests and their autoscalers, as far as kube-state-metrics tells Prometheus of them.
import { groupBy } from "../../group-by.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { hour, lastTime } from "../series.js";
import type { Usage } from "../usage.js";
import type { History } from "./prometheus.js";
import { type LabelledSeries, type Labels, Prometheus } from "./prometheus-api.js";
import { lastInRange, selector } from "./queries.js";

type Ask = (metric: string, ...matchers: string[]) => Promise<LabelledSeries[]>;

/** Rebuilds the autoscalers, and a workload for each of `usages`, with the requests and limits of its newest pod. */
export async function readKubeState(
  history: History,
  namespace: string | undefined,
  usages: readonly Usage[],
): Promise<Record<"workloads" | "autoscalers", KubeObject[]>> {
  const prometheus = new Prometheus(history);
  const since =
    (start: number): Ask =>
    (metric, ...matchers) => {
      const query = lastInRange(metric + selector(history, namespace, ...matchers), { ...history, start });
      return prometheus.at(query, history.end);
    };
  try {
    const lately = since(history.end - hour);
    const autoscalers = [...(await horizontal(lately)), ...(await vertical(lately))];
    return { workloads: usages.length > 0 ? await workloads(since(history.start), usages) : [], autoscalers };
  } finally {
    await prometheus.close();
  }
}

async function horizontal(ask: Ask): Promise<KubeObject[]> {
  const key = ({ labels }: LabelledSeries) => `${labels.namespace} ${labels.horizontalpodautoscaler}`;
  const metrics = groupBy(await ask("kube_horizontalpodautoscaler_spec_target_metric"), key);
  const described = groupBy(await ask("kube_horizontalpodautoscaler_info"), key);
  return [...metrics].map(([id, targets]) => {
    const { namespace, horizontalpodautoscaler: name = "" } = targets[0]?.labels ?? {};
    // Without its `info`, an autoscaler is taken to be named as its Deployment is.
    const { scaletargetref_kind: kind, scaletargetref_name: scaled = name.replace(/^keda-hpa-/, "") } =
      described.get(id)?.[0]?.labels ?? {};
    const spec = {
      scaleTargetRef: { kind, name: scaled },
      metrics: targets.map(({ labels: { metric_name, metric_target_type, container }, values }) => ({
        [container ? "containerResource" : "resource"]: {
          name: metric_name ?? "",
          container,
          target: metric_target_type === "utilization" ? { averageUtilization: values[0] } : {},
        },
      })),
    };
    return { kind: "HorizontalPodAutoscaler", metadata: { name, namespace }, spec };
  });
}

/** The second name is the one that kube-state-metrics gives to custom resources by default. */
async function vertical(ask: Ask): Promise<KubeObject[]> {
  const modes = [
    ...(await ask("kube_verticalpodautoscaler_spec_updatepolicy_updatemode")),
    ...(await ask("kube_customresource_verticalpodautoscaler_spec_updatepolicy_updatemode")),
  ];
  return modes
    .filter(({ labels, values }) => values[0] === 1 && labels.target_name)
    .map(({ labels: { namespace, verticalpodautoscaler: name = "", target_kind, target_name, update_mode } }) => ({
      kind: "VerticalPodAutoscaler",
      metadata: { name, namespace },
      spec: { targetRef: { kind: target_kind, name: target_name }, updatePolicy: { updateMode: update_mode } },
    }));
}

async function workloads(ask: Ask, usages: readonly Usage[]): Promise<KubeObject[]> {
  const podKey = ({ labels }: { labels: Labels }) => `${labels.namespace} ${labels.pod}`;
  const amounts = async (metric: string) => groupBy(await ask(metric, 'resource=~"cpu|memory"'), podKey);
  const read = async (kind: string) => ({
    requests: await amounts(`kube_pod_${kind}_resource_requests`),
    limits: await amounts(`kube_pod_${kind}_resource_limits`),
    info: groupBy(await ask(`kube_pod_${kind}_info`), podKey),
  });
  const [main, init] = [await read("container"), await read("init_container")];

  const byWorkload = groupBy(usages, ({ namespace, kind, workload }) => `${namespace} ${kind} ${workload}`);
  return [...byWorkload.values()].flatMap((measured) => {
    const { namespace, kind = "", workload: name = "" } = measured[0] ?? {};
    const replicas = measured.flatMap(({ memory }) => memory?.replicas ?? []);
    const newestFirst = replicas.toSorted(
      (a, b) => lastTime([b]) - lastTime([a]) || (b.times[0] ?? 0) - (a.times[0] ?? 0),
    );
    const key = newestFirst
      .map(({ pod }) => podKey({ labels: { namespace, pod } }))
      .find((each) => main.requests.has(each) || main.info.has(each));
    if (!key) return [];

    const containersIn = ({ requests, limits, info }: typeof main) => {
      const series = [info, requests, limits].flatMap((each) => each.get(key) ?? []);
      return [...groupBy(series, ({ labels }) => labels.container ?? "")].map(([container, [first]]) => ({
        name: container,
        restartPolicy: first?.labels.restart_policy,
        resources: {
          requests: quantities(requests.get(key), container),
          limits: quantities(limits.get(key), container),
        },
      }));
    };
    const pod = { containers: containersIn(main), initContainers: containersIn(init) };
    const end = lastTime(replicas);
    const running = new Set(replicas.filter(({ times }) => times.at(-1) === end).map((series) => series.pod));
    return { kind, metadata: { name, namespace }, spec: specFor(kind, pod, running.size) };
  });
}

function specFor(kind: string, pod: object, replicas: number): object {
  if (kind === "Pod") return pod;
  const template = { spec: pod };
  return kind === "CronJob" ? { jobTemplate: { spec: { parallelism: replicas, template } } } : { replicas, template };
}

function quantities(series: readonly LabelledSeries[] = [], container: string): Record<string, string> {
  const own = series.filter(({ labels }) => labels.container === container);
  return Object.fromEntries(
    own.map(({ labels: { resource }, values: [value = 0] }) => [
      resource,
      resource === "cpu" ? `${Math.round(1000 * value)}m` : value.toFixed(0),
    ]),
  );
}
