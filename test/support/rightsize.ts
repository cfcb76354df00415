import { parse } from "yaml";
import { advise, MiB } from "../../src/rightsize/index.js";

/** Samples 15 s apart. */
export function series(values, { scale = MiB, periodMs = 15_000, from = 0 } = {}) {
  return { times: values.map((_, index) => from + index * periodMs), values: values.map((value) => value * scale) };
}

export function repeat(value, count = 24) {
  return Array.from({ length: count }, (_, index) => (typeof value === "function" ? value(index) : value));
}

/** The use of `web/app`: MiB of memory, and perhaps millicores. A number stands for steady use. */
export function using(memory, { cpu, ...more } = {}) {
  const measure = (values, scale) => ({
    metric: "working set",
    replicas: [series(Array.isArray(values) ? values : repeat(values), { scale })],
  });
  return { workload: "web", container: "app", memory: measure(memory, MiB), cpu: cpu && measure(cpu, 1), ...more };
}

/** A Deployment whose container `app` has these resources, given in YAML. */
export function deployment(
  resources = "{}",
  { name = "web", namespace, replicas = 1, others = [], pod, container, strategy } = {},
) {
  const containers = [{ name: "app", resources: parse(resources), ...container }, ...others];
  return {
    kind: "Deployment",
    metadata: { name, namespace },
    spec: { replicas, ...(strategy && { strategy }), template: { spec: { containers, ...pod } } },
  };
}

export function object(kind, spec, more = {}) {
  return { kind, metadata: { name: "rule" }, spec: parse(spec), ...more };
}

/** The first recommendation. The strategy is `median` unless given, so that the estimate is the use itself. */
export function adviceFor(usage, objects = [], settings = {}) {
  return advise({ usage: [usage], objects }, { strategy: "median", ...settings }).recommendations[0];
}
