import { isIP, isIPv6 } from "node:net";
import { type Command, Option } from "commander";
import { Failure, InputError } from "../../../errors.js";
import { endingSignals } from "../../../host/signals.js";
import { parseTargetUrl } from "../../../load/url.js";
import type { RunPlan, RunResult } from "../../../rightsize/live/index.js";
import type { Resource } from "../../../rightsize/usage.js";
import { repeated, wholeNumber } from "../../options.js";
import { note } from "../../output.js";
import { step } from "../../progress.js";
import { addLoadOptions, type LoadOptions, loadSettings, positiveDuration } from "../load/options.js";
import { addClusterOptions, type ClusterOptions, withCluster } from "./cluster.js";
import { addSizingOptions, parseShare, type SizingOptions, sizingSettings } from "./options.js";
import { addManifestOptions, deliver, type ManifestOptions, openManifests } from "./results.js";

interface Options extends SizingOptions, ManifestOptions, LoadOptions, ClusterOptions {
  filename: string[];
  namespace?: string;
  workload?: string[];
  live?: boolean;
  service?: string;
  path?: string;
  url?: string;
  preset?: "published";
  runs: number;
  duration?: string;
  maxDuration: string;
  interval: string;
  resources: string;
  maxErrors: number;
  maxLatency: string;
  allowRedirects?: boolean;
  allowEgress?: string[];
  copyKind?: string[];
  timeout: string;
  verify: boolean;
  verifyDuration?: string;
  rollout?: boolean;
}

/** Morii and Kushida's method. Its rate of 1 a second and its dead band of 5% are the defaults anyway. */
const published = { strategy: "median", runs: 10, duration: "20m", interval: "60s", warmUp: 0, resources: "memory" };

const usualVerifyMs = 120_000;
const longestMs = 7 * 86_400_000;

const examples = `
Examples:
  sendan rightsize run -f web.yaml --service web --write
  sendan rightsize run -f deploy/ --service web:8080 --replay access.log --speed 10 --report web.html
  sendan rightsize run -f web.yaml --live --url https://shop.example.com/ --write
  sendan rightsize run -f web.yaml --service web --preset published`;

export function addRun(rightsize: Command): void {
  const command = rightsize
    .command("run")
    .description("size requests from a load test: deploy, load, sample, decide, resize and verify")
    .requiredOption("-f, --filename <path>", "the manifest: a file or a folder; may be repeated", repeated)
    .option("-n, --namespace <name>", "the namespace that the manifest is for (default: its own, or the kubeconfig's)")
    .option("--workload <name>", "size only this workload; may be repeated", repeated)
    .option("--live", "measure the running workloads, not a scratch copy; with --write, resize them too")
    .option("--service <name[:port]>", "load this Service, through the API server")
    .option("--path <path>", "the path to ask the Service for (default: /)")
    .addOption(new Option("--url <url>", "load this URL instead").conflicts(["service", "path"]));
  const measuring = [
    new Option("--preset <name>", "10 runs of 20m, a sample every 60s, the median of memory")
      .choices(["published"])
      .implies(published),
    new Option("--duration <duration>", "the length of a run (default: until memory is steady)"),
    new Option("--max-duration <duration>", "the longest wait for steady memory").default("10m").conflicts("duration"),
    new Option("--runs <n>", "how many runs to pool, each with a new copy").argParser(wholeNumber).default(1),
    new Option("--interval <duration>", "the time between readings; repeats are dropped").default("5s"),
    new Option("--resources <list>", "what to size").choices(["memory", "memory,cpu"]).default("memory,cpu"),
    new Option("--max-errors <share>", "the share of requests that may fail").argParser(parseShare).default(0.01),
    new Option("--max-latency <duration>", "how long nine requests in ten may take").default("3s"),
    new Option("--allow-redirects", "size a program that mostly answers with redirects"),
    new Option("--timeout <duration>", "how long pods may take to become ready").default("5m"),
  ];
  const verifying = [
    new Option("--verify-duration <duration>", "how long to load the new requests (default: 2m, or a shorter run's)"),
    new Option("--rollout", "replace the pods, even where they could be resized in place"),
    new Option("--no-verify", "do not try the new requests, and change no live workload"),
  ];
  const copying = [
    new Option("--allow-egress <to>", "let it connect to a namespace, a CIDR or anywhere; may be repeated"),
    new Option("--copy-kind <kind>", "include this kind of custom resource; may be repeated"),
  ];
  for (const option of copying) command.addOption(option.argParser(repeated).conflicts("live").helpGroup("The copy:"));
  for (const option of measuring) command.addOption(option.helpGroup("Measuring:"));
  for (const option of verifying) command.addOption(option.helpGroup("Verifying:"));
  addSizingOptions(addLoadOptions(addClusterOptions(addManifestOptions(command))), "auto")
    .addHelpText("after", examples)
    .action(run);
}

async function run(options: Options): Promise<void> {
  const settings = buildPlan(options);
  const [rightsize, { runRightsizing }, { checkLoad }] = await Promise.all([
    import("../../../rightsize/index.js"),
    import("../../../rightsize/live/index.js"),
    import("../../../load/index.js"),
  ]);
  const manifests = await openManifests(options);
  const notEditable = rightsize.whyNotEditable(manifests);
  if (notEditable) throw new InputError(notEditable);
  const { target } = settings;
  await checkLoad({ ...settings.load, url: "url" in target ? target.url : `http://${target.service}` });

  let failure: string | undefined;
  const accept = ({ advice, load, outcome }: RunResult) => {
    failure = outcome.reason;
    return deliver(advice, manifests, options, { load, outcome });
  };
  const checkChanges: RunPlan["checkChanges"] = async (changes) => {
    for (const edit of options.write ? await manifests.edit(changes) : []) rightsize.checkWritable(edit);
  };
  await withCluster(options, (client, defaultNamespace) => {
    const plan = { ...settings, objects: manifests.objects, defaultNamespace, checkChanges };
    return interruptible((signal) => runRightsizing(client, plan, { signal, step, note }, accept));
  });
  if (failure !== undefined) throw new Failure(`The manifest was not changed: ${failure}`);
}

/** The first signal lets the work tidy up. A second one ends the process. */
async function interruptible(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const interrupt = new AbortController();
  const release = () => {
    for (const name of endingSignals) process.off(name, stop);
  };
  const stop = () => {
    release();
    note("\nTidying up. Interrupt again to leave things as they are.");
    interrupt.abort(new Failure("the run was interrupted."));
  };
  for (const name of endingSignals) process.on(name, stop);
  await work(interrupt.signal).finally(release);
}

export function buildPlan(options: Options): Omit<RunPlan, "objects" | "defaultNamespace"> {
  const { runs, duration, live = false } = options;
  const untilSteady = duration === undefined;
  if (runs < 1) throw new InputError("--runs 0: give 1 or more.");
  if (runs > 1 && untilSteady) throw new InputError("--runs needs the length of each. Add --duration, such as 20m.");
  const durationMs = positiveDuration(
    untilSteady ? "--max-duration" : "--duration",
    duration ?? options.maxDuration,
    longestMs,
  );
  const intervalMs = positiveDuration("--interval", options.interval);
  if (intervalMs < 1000 || intervalMs > durationMs) {
    throw new InputError(`--interval ${options.interval}: give at least 1s, and no more than the length of a run.`);
  }
  const verifyMs =
    options.verifyDuration === undefined
      ? Math.min(usualVerifyMs, durationMs)
      : positiveDuration("--verify-duration", options.verifyDuration, longestMs);
  return {
    namespace: options.namespace,
    only: options.workload,
    live,
    target: parseTarget(options),
    load: loadSettings(options, 1),
    maxErrors: options.maxErrors,
    maxLatencyMs: positiveDuration("--max-latency", options.maxLatency),
    allowRedirects: options.allowRedirects ?? false,
    allowances: { egress: options.allowEgress?.map(parseEgress) ?? [], kinds: options.copyKind ?? [] },
    settings: { ...sizingSettings(options), warmUp: options.warmUp ?? "auto" },
    resources: options.resources.split(",") as Resource[],
    meter: options.metrics,
    runs,
    durationMs,
    untilSteady,
    intervalMs,
    verifyMs: options.verify && (options.write || !live) ? verifyMs : undefined,
    rollOut: options.rollout ?? false,
    timeoutMs: positiveDuration("--timeout", options.timeout),
  };
}

function parseEgress(text: string): string {
  const [address = "", length] = text.split("/");
  const bits = isIPv6(address) ? 128 : 32;
  if (isIP(address) && /^\d*$/.test(length ?? "") && Number(length ?? 0) <= bits) return `${address}/${length || bits}`;
  if (/^[a-z0-9][a-z0-9-]*$/.test(text)) return text;
  throw new InputError(`--allow-egress ${text}: give a namespace, addresses such as 10.1.0.0/16, or anywhere.`);
}

function parseTarget({ url, service, path = "/", connectTo }: Options): RunPlan["target"] {
  if (url !== undefined) return { url: parseTargetUrl(url).href };
  if (service === undefined) throw new InputError("Say what to load: --service NAME or --url URL.");
  const [, name, port] = /^([a-z0-9-]+)(?::([a-z0-9-]+))?$/.exec(service) ?? [];
  if (name === undefined)
    throw new InputError(`--service ${service}: give a name and perhaps a port, such as web:8080.`);
  if (!path.startsWith("/")) throw new InputError(`--path ${path}: begin it with a slash.`);
  if (connectTo !== undefined)
    throw new InputError("--connect-to goes with --url. A Service is reached through the API server.");
  return { service: name, port, path };
}
