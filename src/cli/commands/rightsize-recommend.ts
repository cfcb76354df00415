import { readFile } from "node:fs/promises";
import { type Command, Option } from "commander";
import { Failure, InputError, messageOf } from "../../errors.js";
import { parseHeader } from "../../load/headers.js";
import type { History, Target, Usage, Workload } from "../../rightsize/index.js";
import { positiveDuration } from "../load-options.js";
import { repeated } from "../options.js";
import { addSizingOptions, type SizingOptions, sizingSettings } from "./rightsize-options.js";
import { addManifestOptions, deliver, type ManifestOptions, openManifests } from "./rightsize-results.js";

interface Options extends SizingOptions, ManifestOptions {
  samples?: string;
  cpuSamples?: string;
  filename?: string[];
  namespace?: string;
  workload?: string[];
  prometheus?: string;
  since: string;
  until?: string;
  step: string;
  label?: string[];
  prometheusHeader?: string[];
  prometheusCa?: string;
}

type Subject = Pick<Usage, "workload" | "namespace">;

const examples = `
A bearer token for Prometheus is read from SENDAN_PROMETHEUS_TOKEN.

Examples:
  sendan rightsize recommend --samples usage.csv
  sendan rightsize recommend --prometheus http://localhost:9090 -n shop --report shop.html
  sendan rightsize recommend --prometheus http://localhost:9090 -f deploy/ --write`;

export function addRecommend(rightsize: Command): void {
  const command = rightsize
    .command("recommend")
    .description("size requests from history: a samples file or Prometheus")
    .option("--samples <csv>", "memory use: a column of times, then a column for each workload/container")
    .option("--cpu-samples <csv>", "CPU use, in the same form")
    .option("-f, --filename <path>", "the manifest: a file or a folder; may be repeated", repeated)
    .option("-n, --namespace <name>", "only this namespace, which is also that of objects that name none")
    .option("--workload <name>", "only this workload; may be repeated", repeated);
  const prometheus = [
    new Option("--prometheus <url>", "read use from this server").conflicts(["samples", "cpuSamples"]),
    new Option("--since <duration>", "how much history to read").default("7d"),
    new Option("--until <time>", "where the history ends, in RFC 3339 (default: now)"),
    new Option("--step <duration>", "the time between samples").default("1m"),
    new Option("--label <name=value>", "only series with this label; may be repeated").argParser(repeated),
    new Option("--prometheus-header <header>", 'send "Name: value"; may be repeated').argParser(repeated),
    new Option("--prometheus-ca <file>", "trust the certificate authorities in this PEM file"),
  ];
  for (const option of prometheus) command.addOption(option.helpGroup("Prometheus:"));
  addSizingOptions(addManifestOptions(command)).addHelpText("after", examples).action(recommend);
}

async function recommend(options: Options): Promise<void> {
  const { samples, cpuSamples, prometheus, filename } = options;
  if ((samples ?? cpuSamples ?? prometheus) === undefined) {
    throw new InputError("Say where the history is: --samples CSV or --prometheus URL.");
  }
  if (options.write && !filename) throw new InputError("--write edits a manifest. Name it with -f.");

  const rightsize = await import("../../rightsize/index.js");
  const manifests = await openManifests(options);
  const notEditable = filename && rightsize.whyNotEditable(manifests);
  const objects = notEditable ? [] : manifests.objects;
  const only = (subject: Subject) => isChosen(subject, options);

  const workloads = rightsize.workloadsOf(objects).filter(({ name, namespace }) => only({ workload: name, namespace }));
  if (objects.length > 0 && workloads.length === 0) {
    throw new InputError("No workload in the manifest has that name and namespace. Check --workload and -n.");
  }
  const measured =
    prometheus === undefined
      ? await rightsize.readSamples({ memory: samples, cpu: cpuSamples })
      : await rightsize.readPrometheus(await historyOf(prometheus, options), targetsOf(workloads, options));
  const usage = measured.filter(only).map((each) => ({ ...each, namespace: each.namespace ?? options.namespace }));
  if (usage.length === 0) throw new InputError("No column has that name and namespace. Check --workload and -n.");

  const advice = rightsize.advise({ usage, objects }, sizingSettings(options));
  const recommendations = advice.recommendations.filter(only);
  await deliver({ ...advice, recommendations }, manifests, { ...options, write: options.write && !notEditable });

  if (notEditable) {
    const values = rightsize.valuesToPaste(advice);
    throw new InputError(
      values ? `${notEditable} For a chart, paste these into its values:\n\n${values.trimEnd()}` : notEditable,
    );
  }
  if (prometheus !== undefined && usage.every(({ memory }) => !memory?.replicas.length)) {
    throw new Failure("Prometheus has no samples of these containers. Try the query there, and check -n and --since.");
  }
}

function isChosen({ workload, namespace }: Subject, options: Options): boolean {
  const inNamespace = !namespace || !options.namespace || namespace === options.namespace;
  return inNamespace && (options.workload?.includes(workload) ?? true);
}

function targetsOf(workloads: Workload[], options: Options): Target[] {
  if (workloads.length === 0) {
    return (options.workload ?? [undefined]).map((name) => ({ name, namespace: options.namespace }));
  }
  return workloads.map(({ name, kind, namespace = options.namespace, containers }) => ({
    name,
    kind,
    namespace,
    containers: containers.filter(({ longRunning }) => longRunning).map((container) => container.name),
  }));
}

async function historyOf(url: string, options: Options): Promise<History> {
  const { until, prometheusCa } = options;
  const { parseTime } = await import("../../rightsize/sources/cells.js");
  const end = until === undefined ? Date.now() : parseTime(until);
  if (end === undefined) throw new InputError(`--until ${until}: write a time such as 2025-01-31T12:00:00Z.`);
  const step = positiveDuration("--step", options.step);
  if (step % 1000 !== 0) throw new InputError(`--step ${options.step}: give whole seconds, such as 30s.`);

  const token = process.env.SENDAN_PROMETHEUS_TOKEN;
  const headers = [
    ...(token ? [parseHeader(`Authorization: Bearer ${token}`, "SENDAN_PROMETHEUS_TOKEN")] : []),
    ...(options.prometheusHeader ?? []).map((header) => parseHeader(header, "--prometheus-header")),
  ];
  const ca = await (prometheusCa === undefined ? undefined : readFile(prometheusCa, "utf8"))?.catch((error) => {
    throw new InputError(`--prometheus-ca ${prometheusCa}: ${messageOf(error)}`);
  });
  return {
    url,
    headers: Object.fromEntries(headers.map(([name, value]) => [name.toLowerCase(), value])),
    ca,
    start: end - positiveDuration("--since", options.since),
    end,
    step,
    labels: Object.fromEntries((options.label ?? []).map(parseLabel)),
  };
}

function parseLabel(text: string): [string, string] {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InputError(`--label ${text}: write name=value.`);
  return [name, value];
}
