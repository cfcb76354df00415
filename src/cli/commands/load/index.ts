import { type Command, Option } from "commander";
import { Failure, InputError } from "../../../errors.js";
import type { LoadPlan, LoadProgress, LoadReport } from "../../../load/index.js";
import { formatDuration } from "../../../time.js";
import { addLoadOptions, type LoadOptions, loadSettings, positiveDuration } from "./options.js";

interface Options extends LoadOptions {
  url: string;
  duration?: string;
  repeat?: boolean;
  output: "text" | "json";
}

/** vegeta's default, so that a target file behaves as it does there. */
const targetsRate = 50;

const examples = `
Examples:
  sendan load --url http://localhost:8080/ --rate 200 --duration 30s
  sendan load --url http://localhost:8080 --targets targets.txt --rate 50 --duration 5m
  sendan load --url http://localhost:8080 --replay access.log.gz --speed 10 -o json`;

export function register(program: Command): void {
  const command = program
    .command("load")
    .description("send HTTP requests at a constant rate, or replay an access log")
    .requiredOption("--url <url>", "the only place that requests go to")
    .option("--duration <duration>", "stop after this time (default with a file: at its end)")
    .option("--repeat", "start the file again when it ends, as --targets does with --duration")
    .addOption(new Option("-o, --output <format>", "the report's format").choices(["text", "json"]).default("text"));
  addLoadOptions(command).addHelpText("after", examples).action(load);
}

async function load(options: Options): Promise<void> {
  const plan = buildPlan(options);
  const { formatLoadReport, runLoad } = await import("../../../load/index.js");
  const interrupt = new AbortController();
  const stop = () => interrupt.abort();
  // Only once, so that a second Ctrl-C ends the process at once.
  process.once("SIGINT", stop).once("SIGTERM", stop);
  const onProgress = process.stderr.isTTY ? showProgress : undefined;
  const report = await runLoad(plan, { signal: interrupt.signal, onProgress }).finally(() => {
    process.off("SIGINT", stop).off("SIGTERM", stop);
    if (onProgress) process.stderr.write("\r\x1b[K");
  });
  console.log(options.output === "json" ? JSON.stringify(report) : formatLoadReport(report));
  checkResult(report, plan);
}

function buildPlan(options: Options): LoadPlan {
  const settings = loadSettings(options, targetsRate);
  const { kind } = settings.source;
  const { url, rate, duration } = options;
  if (kind === "constant" && (rate === undefined || duration === undefined)) {
    throw new InputError("Say what to send: --rate N --duration D, --targets FILE or --replay LOG.");
  }
  const durationMs = duration === undefined ? undefined : positiveDuration("--duration", duration);
  return { ...settings, url, durationMs, repeat: options.repeat || (kind === "targets" && durationMs !== undefined) };
}

function showProgress({ elapsedMs, requests, errors, inFlight, dropped }: LoadProgress): void {
  const counts = `${requests} requests, ${errors} errors, ${inFlight} in flight, ${dropped} dropped`;
  process.stderr.write(`\r\x1b[K${formatDuration(elapsedMs)}: ${counts}`);
}

/** A slow target or an error status is a result. The command fails only when it could not do the measuring. */
function checkResult(report: LoadReport, plan: LoadPlan): void {
  if (report.missed_rate) {
    console.error("The rate was missed: the target, --max-in-flight or this machine held requests back.");
  }
  if (report.ended === "bad_input") throw new Failure(`The run ended early. ${report.notes.at(-1)}`);
  if (report.status_codes[0] === report.requests) {
    throw new Failure(`${new URL(plan.url).origin} answered no request: ${report.errors[0]}`);
  }
}
