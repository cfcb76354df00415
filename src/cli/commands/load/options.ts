import { readFileSync } from "node:fs";
import { type Command, Option } from "commander";
import { InputError, messageOf } from "../../../errors.js";
import { parseHeader } from "../../../load/headers.js";
import { type LogFieldNames, logFields } from "../../../load/log-json.js";
import { type LoadSettings, type LoadSource, loadDefaults } from "../../../load/plan.js";
import { formatDuration, parseDuration } from "../../../time.js";
import { repeated } from "../../options.js";

/** What commander makes of the options that `addLoadOptions` adds. */
export interface LoadOptions {
  rate?: string;
  targets?: string;
  replay?: string;
  speed?: string;
  maxGap?: string;
  logHost?: string[];
  logFields?: string;
  methods?: string;
  header?: string[];
  connectTo?: string;
  cacert?: string;
  insecure?: boolean;
  requestTimeout?: string;
  maxInFlight?: string;
  keepAlive?: boolean;
}

const highestRate = 100_000;
const mostInFlight = 50_000;
const longestTimeoutMs = 86_400_000;

/** Adds the options that every command which sends load shares. `--url` and `--duration` are each command's own. */
export function addLoadOptions(command: Command): Command {
  const { maxGapMs, timeoutMs, maxInFlight } = loadDefaults;
  const options = [
    new Option("--rate <n>", "requests a second, or per another time, as in 30/m"),
    new Option("--targets <file>", "send the requests of a vegeta target file, in turn"),
    new Option("--replay <log>", "replay an access log with its own timing"),
    new Option("--speed <factor>", "replay this many times faster (default: 1)"),
    new Option("--max-gap <duration>", `the longest silence in a replay (default: ${formatDuration(maxGapMs)})`),
    new Option("--log-host <name>", "replay this host's lines, or * for all; may be repeated").argParser(repeated),
    new Option("--log-fields <list>", "where a JSON log has its fields, as in time=at,method=verb,path=req.url"),
    new Option("--methods <list>", "the methods to send from a file (default for a log: GET,HEAD)"),
    new Option("-H, --header <header>", 'add "Name: value" to each request; may be repeated').argParser(repeated),
    new Option("--connect-to <host[:port]>", "connect here, keeping the URL's Host header and TLS name"),
    new Option("--cacert <file>", "trust the certificate authorities in this PEM file"),
    new Option("--insecure", "do not verify the server's certificate"),
    new Option("--request-timeout <duration>", `give up on a request (default: ${formatDuration(timeoutMs)})`),
    new Option("--max-in-flight <n>", `the most requests that await an answer at once (default: ${maxInFlight})`),
    new Option("--no-keep-alive", "open a connection for each request"),
  ];
  for (const option of options) command.addOption(option.helpGroup("Load:"));
  return command;
}

/** The settings that the options ask for. `defaultRate` applies without `--rate`. Add a `url` to make a plan. */
export function loadSettings(options: LoadOptions, defaultRate: number): LoadSettings {
  return {
    source: parseSource(options, defaultRate),
    headers: options.header?.map((header) => parseHeader(header, "--header")),
    connectTo: given(options.connectTo, parseAddress),
    ca: given(options.cacert, readAuthorities),
    insecure: options.insecure,
    timeoutMs: given(options.requestTimeout, (text) => positiveDuration("--request-timeout", text, longestTimeoutMs)),
    maxInFlight: given(options.maxInFlight, parseCap),
    keepAlive: options.keepAlive,
  };
}

/** Milliseconds in the value of a flag, which must be more than none. */
export function positiveDuration(flag: string, text: string, longestMs = Number.MAX_SAFE_INTEGER): number {
  const milliseconds = parseDuration(text);
  if (milliseconds === 0) throw new InputError(`${flag} ${text}: give a time above zero, such as 30s.`);
  if (milliseconds > longestMs) throw new InputError(`${flag} ${text}: the limit is ${formatDuration(longestMs)}.`);
  return milliseconds;
}

function parseSource(options: LoadOptions, defaultRate: number): LoadSource {
  const methods = given(options.methods, parseMethods);
  if (options.replay !== undefined) {
    if (options.targets !== undefined) throw new InputError("Give --replay or --targets, not both.");
    if (options.rate !== undefined)
      throw new InputError("A replay takes its rate from the log. Use --speed, not --rate.");
    const maxGapMs = given(options.maxGap, (text) => positiveDuration("--max-gap", text));
    const [speed = 1, fields] = [given(options.speed, parseSpeed), given(options.logFields, parseLogFields)];
    return { kind: "replay", file: options.replay, speed, methods, maxGapMs, hosts: options.logHost, fields };
  }
  if (options.speed !== undefined || options.maxGap !== undefined) {
    throw new InputError("--speed and --max-gap apply to a replay. Add --replay LOG, or use --rate.");
  }
  if (options.logHost !== undefined || options.logFields !== undefined) {
    throw new InputError("--log-host and --log-fields apply to a replay. Add --replay LOG.");
  }
  const rate = given(options.rate, parseRate) ?? defaultRate;
  if (options.targets !== undefined) return { kind: "targets", file: options.targets, rate, methods };
  if (methods) throw new InputError("--methods picks requests from a file. Add --targets FILE or --replay LOG.");
  return { kind: "constant", rate };
}

function given<T>(text: string | undefined, parse: (text: string) => T): T | undefined {
  return text === undefined ? undefined : parse(text);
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

function parseLogFields(text: string): LogFieldNames {
  const pairs = text.split(",").map((pair) => /^\s*(\w+)=\s*(\S.*?)\s*$/.exec(pair)?.slice(1) ?? []);
  if (pairs.every(([field]) => logFields.some((known) => known === field))) return Object.fromEntries(pairs);
  throw new InputError(
    `--log-fields ${text}: write FIELD=NAME, such as time=at,path=req.url. The fields are ${logFields.join(", ")}.`,
  );
}

function parseAddress(text: string): LoadSettings["connectTo"] {
  const [, ipv6, host = ipv6, digits] = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d+))?$/i.exec(text) ?? [];
  const port = given(digits, Number);
  if (host && (port === undefined || (port >= 1 && port <= 65_535))) return { host, port };
  throw new InputError(`--connect-to ${text}: give a host and perhaps a port, such as 10.0.0.5:8443 or [::1].`);
}

function readAuthorities(file: string): string {
  let pem: string;
  try {
    pem = readFileSync(file, "utf8");
  } catch (error) {
    throw new InputError(`--cacert ${file}: ${messageOf(error)}`);
  }
  if (pem.includes("-----BEGIN CERTIFICATE-----")) return pem;
  throw new InputError(`--cacert ${file}: it holds no certificate. Give a PEM file, with a BEGIN CERTIFICATE line.`);
}
