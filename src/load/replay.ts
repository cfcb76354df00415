import { InputError } from "../errors.js";
import type { Line } from "./lines.js";
import { type LogEntry, LogParser } from "./log-formats.js";
import { HostChoice, siteName } from "./log-hosts.js";
import { readRecords } from "./log-records.js";
import { type LoadSource, loadDefaults, type ScheduledRequest } from "./plan.js";
import { ReorderWindow } from "./reorder.js";
import { describeSkipped, type Findings, type SkipCause } from "./report.js";
import { parseReference, pathUnder } from "./url.js";

type Replay = Extract<LoadSource, { kind: "replay" }>;

interface Pass {
  /** When the first request is due. */
  start: number;
  /** The Host header that the requests get. */
  host: string;
  findings: Findings;
  signal?: AbortSignal;
}

const longestLine = 64 * 1024;
/** A file that starts with this many lines that cannot be read is not a log. */
const mostUnreadableLines = 10_000;
/** How much of a log is read in search of the target's own name. */
const longestSearchForHost = 16 * 2 ** 20;
const readingMethods = ["GET", "HEAD"];

/** One pass over a log. Returns the time at which another pass would start. */
export async function* replay(source: Replay, url: URL, pass: Pass): AsyncGenerator<ScheduledRequest, number, void> {
  const { speed, maxGapMs = loadDefaults.maxGapMs } = source;
  let at = pass.start;
  let count = 0;
  let previous: number | undefined;
  const log = new LogReader(source, url, pass);
  for await (const { time, method, target } of log.entriesInOrder()) {
    const gap = (time - (previous ?? time)) / speed;
    if (gap > maxGapMs) pass.findings.notes.add(`Silences were cut to ${maxGapMs / 1000}s. --max-gap changes that.`);
    at += Math.min(gap, maxGapMs);
    previous = time;
    count++;
    yield { at, request: { method, path: target } };
  }
  if (count === 0 && !pass.signal?.aborted) throw log.whyEmpty();
  const meanGap = at > pass.start ? (at - pass.start) / (count - 1) : 1000 / speed;
  // A pass takes some time however high the speed, or a repeated log would never reach the end of its run.
  return Math.max(at + meanGap, pass.start + 1);
}

/** A log's requests for the chosen host, as paths to ask `url` for. */
class LogReader {
  readonly #parser: LogParser;
  readonly #hosts: HostChoice;
  readonly #window = new ReorderWindow();
  /** The entries that wait until it is known which host to take. */
  #waiting: { entry: LogEntry; line: number }[] = [];
  #waitingCharacters = 0;
  #understood = false;

  constructor(
    private readonly source: Replay,
    private readonly url: URL,
    private readonly pass: Pass,
  ) {
    this.#parser = new LogParser(source.fields);
    this.#hosts = new HostChoice(pass.host, source.hosts);
  }

  async *entriesInOrder(): AsyncGenerator<LogEntry, void, void> {
    const window = this.#window;
    let started = false;
    let damage: unknown;
    try {
      for await (const record of readRecords(this.source.file, longestLine)) {
        if (this.pass.signal?.aborted) return;
        this.#read(record);
        if (!this.#understood && record.number >= mostUnreadableLines) break;
        started ||= window.full;
        while (window.full) yield window.take() as LogEntry;
      }
      this.#admitWaiting();
    } catch (error) {
      // Once a run is under way, the sound part of a damaged log is sent to its end.
      if (!started) throw error;
      damage = error;
    }
    for (let entry = window.take(); entry; entry = window.take()) yield entry;
    if (damage) throw damage;
  }

  whyEmpty(): InputError {
    const { file } = this.source;
    const { skipped, firstLine } = this.pass.findings;
    const causes = describeSkipped(skipped, firstLine);
    if (causes.length === 0) return new InputError(`${file}: nothing to replay: the log is empty.`);
    const names = this.#parser.json.firstNames?.slice(0, 40).join(", ").slice(0, 1000);
    const unreadable = names
      ? `Name its fields, as in --log-fields time=at,method=http.verb,path=http.url. It has: ${JSON.stringify(names)}.`
      : "Give UTF-8 text in common, combined, Envoy, HAProxy, AWS or W3C format, or JSON. Each request needs a method," +
        " a path and a time such as 2025-10-31T13:55:36Z or 31/Oct/2025:13:55:36 +0000.";
    const hosts = this.#hosts.others && `Its other hosts are ${this.#hosts.others}.`;
    const sentences = [`Skipped: ${causes.join("; ")}.`, hosts, !this.#understood && skipped.unreadable && unreadable];
    return new InputError(`${file}: nothing to replay. ${sentences.filter(Boolean).join(" ")}`);
  }

  #read({ number: line, text }: Line): void {
    const entry = text === undefined ? undefined : this.#parser.parse(text);
    if (entry === "comment") return;
    if (!entry) return void this.pass.findings.skip(text === undefined ? "too_long" : "unreadable", line);
    this.#understood = true;
    if (entry.host) this.#hosts.see(entry.host);
    this.#waiting.push({ entry, line });
    this.#waitingCharacters += text?.length ?? 0;
    if (this.#hosts.settled || this.#waitingCharacters > longestSearchForHost) this.#admitWaiting();
  }

  #admitWaiting(): void {
    const { findings } = this.pass;
    const note = this.#hosts.settle(this.source.file);
    if (note) findings.notes.add(note);
    for (const { entry, line } of this.#waiting) {
      const cause = this.#admit(entry);
      if (cause) findings.skip(cause, line);
    }
    [this.#waiting, this.#waitingCharacters] = [[], 0];
  }

  #admit(entry: LogEntry): SkipCause | undefined {
    const { url, source } = this;
    if (entry.host && !this.#hosts.includes(entry.host)) return "other_host";
    if (!(source.methods ?? readingMethods).includes(entry.method)) return "method";
    const reference = parseReference(entry.target, url);
    if (!reference) return "unreadable";
    const { host = url.host } = reference;
    const isOurs = host === url.host || siteName(host) === siteName(entry.host ?? "") || this.#hosts.wasGiven(host);
    const path = isOurs ? pathUnder(url, reference) : undefined;
    if (!path) return "other_host";
    entry.target = path;
    return this.#window.add(entry) ? undefined : "out_of_order";
  }
}
