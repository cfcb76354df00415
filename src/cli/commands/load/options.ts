import { readFileSync } from "node:fs";
import type { Command } from "commander";
import { InputError, messageOf } from "../../../errors.js";
import { parseHeader } from "../../../load/headers.js";
import { type LogFieldNames, logFields } from "../../../load/log-json.js";
import { type LoadSettings, type LoadSource, loadDefaults } from "../../../load/plan.js";
import { formatDuration, parseDuration } from "../../../time.js";
import { repeated } from "../../options.js";

/** What commander makes of the options that `addLoadOptions` adds. */
export interface LoadOptions extends Pick<LoadSettings, "connectTo" | "insecure" | "maxInFlight" | "keepAlive"> {
  rate?: number;
  targets?: string;
  replay?: string;
  speed?: number;
  maxGap?: number;
  logHost?: string[];
  logFields?: LogFieldNames;
  methods?: string[];
  header?: string[];
  cacert?: string;
  requestTimeout?: number;
}

const highestRate = 100_000;
const mostInFlight = 50_000;
const longestTimeoutMs = 86_400_000;

/** Adds the options that every command which sends load shares. `--url` and `--duration` are each command's own. */
export function addLoadOptions(command: Command): Command {
  const { maxGapMs, timeoutMs, maxInFlight } = loadDefaults;
  const [maxGap, timeout] = [maxGapMs, timeoutMs].map(formatDuration);
  const parseGap = (text: string) => positiveDuration("--max-gap", text);
  const parseTimeout = (text: string) => positiveDuration("--request-timeout", text, longestTimeoutMs);
  return command
    .optionsGroup("Load:")
    .option("--rate <n>", "requests a second, or per another time, as in 30/m", parseRate)
    .option("--targets <file>", "send the requests of a vegeta target file, in turn")
    .option("--replay <log>", "replay an access log with its own timing")
    .option("--speed <factor>", "replay this many times faster (default: 1)", parseSpeed)
    .option("--max-gap <duration>", `the longest silence in a replay (default: ${maxGap})`, parseGap)
    .option("--log-host <name>", "replay this host's lines, or * for all; may be repeated", repeated)
    .option(
      "--log-fields <list>",
      "where a JSON log has its fields, as in time=at,method=verb,path=req.url",
      parseFields,
    )
    .option("--methods <list>", "the methods to send from a file (default for a log: GET,HEAD)", parseMethods)
    .option("-H, --header <header>", 'add "Name: value" to each request; may be repeated', repeated)
    .option("--connect-to <host[:port]>", "connect here, keeping the URL's Host header and TLS name", parseAddress)
    .option("--cacert <file>", "trust the certificate authorities in this PEM file")
    .option("--insecure", "do not verify the server's certificate")
    .option("--request-timeout <duration>", `give up on a request (default: ${timeout})`, parseTimeout)
    .option("--max-in-flight <n>", `the most requests that await an answer at once (default: ${maxInFlight})`, parseCap)
    .option("--no-keep-alive", "open a connection for each request");
}

/** The settings that the options ask for. `defaultRate` applies without `--rate`. Add a `url` to make a plan. */
export function loadSettings(options: LoadOptions, defaultRate: number): LoadSettings {
  const { connectTo, insecure, maxInFlight, keepAlive, requestTimeout: timeoutMs } = options;
  const source = parseSource(options, defaultRate);
  const headers = options.header?.map((header) => parseHeader(header, "--header"));
  const ca = readAuthorities("--cacert", options.cacert);
  return { source, headers, connectTo, ca, insecure, timeoutMs, maxInFlight, keepAlive };
}

/** Milliseconds in the value of a flag, which must be more than none. */
export function positiveDuration(flag: string, text: string, longestMs = Number.MAX_SAFE_INTEGER): number {
  const milliseconds = parseDuration(text);
  if (milliseconds === 0) throw new InputError(`${flag} ${text}: give a time above zero, such as 30s.`);
  if (milliseconds > longestMs) throw new InputError(`${flag} ${text}: the limit is ${formatDuration(longestMs)}.`);
  return milliseconds;
}

function parseSource(options: LoadOptions, defaultRate: number): LoadSource {
  const { replay, targets, rate, methods, speed, maxGap: maxGapMs, logHost: hosts, logFields: fields } = options;
  if (replay !== undefined) {
    if (targets !== undefined) throw new InputError("Give --replay or --targets, not both.");
    if (rate) throw new InputError("A replay takes its rate from the log. Use --speed, not --rate.");
    return { kind: "replay", file: replay, speed: speed ?? 1, methods, maxGapMs, hosts, fields };
  }
  if (speed || maxGapMs) {
    throw new InputError("--speed and --max-gap apply to a replay. Add --replay LOG, or use --rate.");
  }
  if (hosts || fields) throw new InputError("--log-host and --log-fields apply to a replay. Add --replay LOG.");
  if (targets !== undefined) return { kind: "targets", file: targets, rate: rate ?? defaultRate, methods };
  if (methods) throw new InputError("--methods picks requests from a file. Add --targets FILE or --replay LOG.");
  return { kind: "constant", rate: rate ?? defaultRate };
}

function parseRate(text: string): number {
  const [, count, period = "1", unit = "s"] = /^(\d*\.?\d+)(?:\/(\d+)?(ms|s|m|h))?$/.exec(text) ?? [];
  const rate = (Number(count) * 1000) / parseDuration(period + unit);
  if (rate > 0 && rate <= highestRate) return rate;
  throw new InputError(`--rate ${text}: give requests a second, above 0 and up to ${highestRate}, such as 50 or 30/m.`);
}

function parseSpeed(text: string): number {
  const speed = Number(text.replace(/x$/i, ""));
  if (speed > 0 && Number.isFinite(speed)) return speed;
  throw new InputError(`--speed ${text}: give a factor above 0, such as 10 or 0.5.`);
}

function parseCap(text: string): number {
  const cap = Number(text);
  if (Number.isInteger(cap) && cap >= 1 && cap <= mostInFlight) return cap;
  throw new InputError(`--max-in-flight ${text}: give a whole number from 1 to ${mostInFlight}.`);
}

function parseMethods(text: string): string[] {
  const methods = text.split(",").map((method) => method.trim().toUpperCase());
  if (methods.every((method) => /^[A-Z-]+$/.test(method) && method !== "CONNECT")) return methods;
  throw new InputError(`--methods ${text}: list HTTP methods other than CONNECT, such as GET,HEAD,POST.`);
}

function parseFields(text: string): LogFieldNames {
  const pairs = text.split(",").map((pair) => /^\s*(\w+)=\s*(\S.*?)\s*$/.exec(pair)?.slice(1) ?? []);
  if (pairs.every(([field]) => logFields.some((known) => known === field))) return Object.fromEntries(pairs);
  throw new InputError(
    `--log-fields ${text}: write FIELD=NAME, such as time=at,path=req.url. The fields are ${logFields.join(", ")}.`,
  );
}

function parseAddress(text: string): LoadSettings["connectTo"] {
  const [, ipv6, host = ipv6, digits] = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d+))?$/i.exec(text) ?? [];
  const port = digits === undefined ? undefined : Number(digits);
  if (host && (port === undefined || (port >= 1 && port <= 65_535))) return { host, port };
  throw new InputError(`--connect-to ${text}: give a host and perhaps a port, such as 10.0.0.5:8443 or [::1].`);
}

export function readAuthorities(flag: string, file?: string): string | undefined {
  if (file === undefined) return undefined;
  let pem: string;
  try {
    pem = readFileSync(file, "utf8");
  } catch (error) {
    throw new InputError(`${flag} ${file}: ${messageOf(error)}`);
  }
  if (/-----BEGIN [A-Z0-9 ]*CERTIFICATE-----/.test(pem)) return pem;
  throw new InputError(`${flag} ${file}: it holds no certificate. Give a PEM file, with a BEGIN CERTIFICATE line.`);
}
