import { EventEmitter } from "node:events";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { createSecureContext } from "node:tls";
import { buildConnector, type Dispatcher, Pool } from "undici";
import { Failure, messageOf } from "../../errors.js";
import { sameJson } from "../objects/merge-patch.js";

export interface Credentials {
  ca?: string;
  cert?: string;
  key?: string;
  token?: string;
}

export interface Connection {
  server: string;
  /** Asked before every call, so that renewed credentials are used at once. It should answer from memory. */
  credentials(): Credentials | Promise<Credentials>;
  serverName?: string;
  insecure?: boolean;
  /** Opens the way to a server that cannot be reached directly. TLS runs over it. */
  dial?(): Promise<Duplex>;
  /** Whom every call impersonates. */
  actAs?: { username: string; groups: string[] };
}

export interface Call {
  method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  headers?: Record<string, string>;
  /** Sent as JSON. */
  body?: unknown;
  /** The deadline of the whole call, reply included. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** The server answered, and said no. */
export class ApiError extends Failure {
  constructor(
    readonly code: number,
    message: string,
    readonly causes: { field?: string; message?: string }[] = [],
  ) {
    super(message);
  }
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

/** For `.catch`: the given statuses become `undefined`, and any other error stays one. */
export function ignore(...codes: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
  };
}

const defaultTimeoutMs = 15_000;
const callEnded = new Error("the call has ended");

/** JSON over pooled TLS connections to one server, with a deadline on every call. */
export class Transport {
  #current?: { pool: Pool; identity: Credentials };
  readonly #closed = new AbortController();

  constructor(readonly connection: Connection) {}

  async json<T>(call: Call): Promise<T> {
    return JSON.parse(await this.text(call));
  }

  async text(call: Call): Promise<string> {
    return this.stream(call, (body) => body.text());
  }

  /** Hands the reply's body to `read`. The deadline holds until that is done. */
  async stream<T>(call: Call, read: (body: Dispatcher.ResponseData["body"]) => Promise<T>): Promise<T> {
    const { method = "GET", path, timeoutMs = defaultTimeoutMs } = call;
    const { server, actAs } = this.connection;
    const { token, ...identity } = await this.connection.credentials();
    this.#closed.signal.throwIfAborted();
    call.signal?.throwIfAborted();

    // undici takes an emitter too, and an AbortSignal for each call would cost a tenth of the call.
    const signal: EventEmitter & { reason?: unknown; aborted?: boolean } = new EventEmitter();
    const abort = (reason: unknown): unknown => Object.assign(signal, { reason, aborted: true }).emit("abort");
    const cancel = (): unknown => abort(call.signal?.reason);
    const deadline = setTimeout(() => abort(new Error(`no answer in ${timeoutMs / 1000} s`)), timeoutMs);
    call.signal?.addEventListener("abort", cancel);
    let body: Dispatcher.ResponseData["body"] | undefined;
    try {
      const response = await Promise.race([
        this.#pool(identity).request({
          method,
          path: new URL(server).pathname.replace(/\/$/, "") + path,
          query: call.query && Object.fromEntries(Object.entries(call.query).filter(([, set]) => set !== undefined)),
          headers: {
            "user-agent": "sendan",
            "content-type": "application/json",
            ...(token && { authorization: `Bearer ${token}` }),
            ...(actAs && { "impersonate-user": actAs.username, "impersonate-group": actAs.groups }),
            ...call.headers,
          },
          body: JSON.stringify(call.body),
          signal,
        }),
        // A call that waits for its connection would not notice.
        new Promise<never>((_, reject) => signal.once("abort", () => reject(signal.reason))),
      ]);
      body = response.body;
      if (response.statusCode < 300) return await read(body);
      const text = await body.text();
      const status = String(response.headers["content-type"]).includes("json") ? JSON.parse(text) : {};
      throw new ApiError(response.statusCode, status.message ?? text.trim().slice(0, 300), status.details?.causes);
    } catch (error) {
      if (error instanceof Failure || call.signal?.aborted) throw error;
      throw new Failure(`cannot reach ${server}: ${messageOf(error)}`, { cause: error });
    } finally {
      clearTimeout(deadline);
      call.signal?.removeEventListener("abort", cancel);
      if (!body?.readableEnded) abort(callEnded);
    }
  }

  /** Ends every call in flight, and refuses later ones. */
  async close(): Promise<void> {
    this.#closed.abort(new Failure(`the connection to ${this.connection.server} is closed`));
    await this.#current?.pool.destroy();
  }

  #pool(identity: Credentials): Pool {
    const known = this.#current;
    if (known && sameJson(known.identity, identity)) return known.pool;
    known?.pool.close().catch(() => {});
    const { server, serverName, insecure, dial } = this.connection;
    // Each watch has a connection, and each connection would otherwise parse and hold the certificates again.
    const secureContext = createSecureContext(identity);
    const direct = buildConnector({
      secureContext,
      servername: serverName,
      rejectUnauthorized: !insecure,
      timeout: 10_000,
    });
    const connect: typeof direct = (options, done) =>
      dial
        ? void dial().then(
            (way) => direct({ ...options, httpSocket: way as Socket }, done),
            (error) => done(error, null),
          )
        : direct(options, done);
    const pool = new Pool(new URL(server).origin, { connect, headersTimeout: 0, bodyTimeout: 0 });
    this.#current = { pool, identity };
    return pool;
  }
}

/** Settles as the work does, or rejects when the signal aborts, whether or not the work heeds it. */
export function untilAborted<T>(signal: AbortSignal, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
