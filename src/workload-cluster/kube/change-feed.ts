// Follows etcd by watch. Its JSON gateway takes requests and gives answers on one stream only over HTTP/2.
import { type ClientHttp2Session, type ClientHttp2Stream, connect } from "node:http2";
import { createInterface } from "node:readline";
import type { TLSSocket } from "node:tls";
import { Failure, messageOf } from "../../errors.js";
import { groupBy } from "../../group-by.js";
import { base64, decoded } from "../../kube/client/etcd-entries.js";
import { bytesIn, type Change, type ChangeBatch, type ChangeFeed, type FeedOptions, HistoryLost } from "../changes.js";

/** What is written all day and is worthless within the hour, in the order of the keys. It is not even sent. */
const leftOut = ["events", "leases/kube-node-lease", "leases/kube-system", "masterleases", "peerserverleases"];

/** The key ranges around those. `0` follows `/`, and to etcd a zero byte is either end of all keys. */
const ranges = ["\0", ...leftOut.map((path) => `/registry/${path}0`)].map((start, index) => ({
  key: base64(start),
  range_end: base64(leftOut[index] ? `/registry/${leftOut[index]}/` : "\0"),
}));

/** Updates of these go on at rest. A restore replaces every Node, and a Lease runs out by itself. */
const heartbeats = /^(\/registry\/(minions|leases)\/|compact_rev_key$)/;

/** A longer backlog is better replaced by a snapshot than held in memory. */
const mostBytes = 64 * 2 ** 20;

/** etcd ignores a request for its progress while a watch is catching up. */
const askAgainMs = 500;
const silenceMs = 10_000;

interface Event {
  type?: "DELETE";
  kv: { key: string; value?: string; mod_revision: string; version?: string; lease?: string };
}

interface Answer {
  header: { revision: string };
  watch_id?: string;
  created?: boolean;
  canceled?: boolean;
  cancel_reason?: string;
  compact_revision?: string;
  events?: Event[];
}

interface Heard {
  revision: number;
  at: number;
  change: Change;
  matters: boolean;
}

/**
 * Each range has a watch of its own, and they do not keep step. Only etcd's report of progress says that all of them
 * have come as far as a revision, so a batch always ends at one.
 */
export class WatchFeed implements ChangeFeed {
  readonly #session: ClientHttp2Session;
  readonly #stream: ClientHttp2Stream;
  #heard: Heard[] = [];
  #bytes = 0;
  #watches = 0;
  #answers = 0;
  #failure?: Error;
  #reader?: { progressed(revision: number): void; failed(error: Error): void };

  constructor(
    socket: TLSSocket,
    readonly options: FeedOptions,
  ) {
    const broke = (cause: unknown): void => this.#fail(new Failure(`the watch of etcd broke: ${messageOf(cause)}`));
    this.#session = connect("https://etcd", { createConnection: () => socket }).on("error", broke);
    // A member that loses its leader then ends the watch, rather than seem to be at rest.
    this.#stream = this.#session.request({
      ":method": "POST",
      ":path": "/v3/watch",
      "grpc-metadata-hasleader": "true",
    });
    createInterface({ input: this.#stream })
      .on("error", broke)
      .on("close", () => broke("etcd ended it"))
      .on("line", (line) => {
        try {
          this.#take(JSON.parse(line));
        } catch (error) {
          broke(error instanceof SyntaxError ? "its answer was cut short" : error);
        }
      });
    this.#stream.on("error", broke).on("close", () => broke("the connection closed"));
    // etcd reports no progress for a watch that starts at a revision to come, so these start at one that is known.
    for (const range of ranges)
      this.#send({ create_request: { ...range, start_revision: options.after, fragment: true } });
  }

  async read(): Promise<ChangeBatch> {
    const askedAt = this.options.now();
    const revision = await this.#progress();
    // An answer that was long on its way, as when this process stood still, says nothing of the present.
    if (this.options.now() - askedAt > silenceMs) return this.read();
    const whole = this.#heard.filter((heard) => heard.revision <= revision).sort((a, b) => a.revision - b.revision);
    this.#heard = this.#heard.filter((heard) => heard.revision > revision);
    this.#bytes = bytesIn(this.#heard.map(({ change }) => change));
    const transactions = [...groupBy(whole, (heard) => heard.revision)].map(([number, parts]) => ({
      revision: number,
      at: parts[0]?.at ?? this.options.now(),
      changes: parts.map(({ change }) => change),
    }));
    return { revision, transactions, matters: whole.some(({ matters }) => matters) };
  }

  close(): void {
    this.#fail(new Failure("the watch of etcd is closed"));
  }

  /** Resolves to the revision that every watch has reached. It waits for as long as etcd goes on answering. */
  #progress(): Promise<number> {
    if (this.#failure) return Promise.reject(this.#failure);
    let [answers, silentMs] = [this.#answers, 0];
    const ask = (): void => {
      if (this.#watches === ranges.length) this.#send({ progress_request: {} });
    };
    const asking = setInterval(() => {
      [answers, silentMs] = [this.#answers, answers === this.#answers ? silentMs + askAgainMs : 0];
      if (silentMs < silenceMs) ask();
      else this.#fail(new Failure(`etcd gave no answer in ${silenceMs / 1000} s`));
    }, askAgainMs);
    return new Promise<number>((progressed, failed) => {
      this.#reader = { progressed, failed };
      ask();
    }).finally(() => clearInterval(asking));
  }

  #take({ result, error }: { result?: Answer; error?: { message?: string } }): void {
    if (!result) throw new Failure(error?.message ?? "it was refused");
    this.#answers++;
    if (result.compact_revision) this.#fail(new HistoryLost("etcd has compacted changes that were not saved yet"));
    if (result.canceled) throw new Failure(result.cancel_reason ?? "it was cancelled");
    if (result.created) this.#watches++;
    if (result.watch_id === "-1") this.#reader?.progressed(Number(result.header.revision));
    for (const event of result.events ?? []) this.#hear(event);
    if (this.#bytes > mostBytes) this.#fail(new HistoryLost("etcd was written to faster than that could be saved"));
  }

  #hear({ type, kv: { key, value = "", mod_revision, version, lease } }: Event): void {
    const revision = Number(mod_revision);
    if (revision <= this.options.after) return;
    // A key that expires by itself would live for ever if it were replayed without its lease, so it counts as gone.
    const change = type === "DELETE" || lease ? { key } : { key, value };
    const matters = !(Number(version) > 1 && heartbeats.test(decoded(key)));
    this.#heard.push({ revision, at: this.options.now(), change, matters });
    this.#bytes += bytesIn([change]);
    if (matters) this.options.wake();
  }

  #send(request: object): void {
    this.#stream.write(`${JSON.stringify(request)}\n`);
  }

  #fail(error: Error): void {
    if (this.#failure) return;
    this.#failure = error;
    this.#session.destroy();
    this.#reader?.failed(error);
    this.options.wake();
  }
}
