import { type IncomingHttpHeaders, STATUS_CODES } from "node:http";
import { isIP, type Socket } from "node:net";
import { checkServerIdentity, createSecureContext } from "node:tls";
import { buildConnector, Client, type Dispatcher } from "undici";
import { isFramingHeader } from "./headers.js";
import type { Header, LoadRequest, LoadSettings } from "./plan.js";
import { basicAuthorization } from "./url.js";

export interface RequestResult {
  /** 0 if no whole answer came. */
  status: number;
  error?: string;
  /** Where a redirect leads. */
  location?: string;
  bytesIn: number;
  bytesOut: number;
}

/** Browsers ask for compression, which costs a server CPU and memory. */
const defaultHeaders: Header[] = [
  ["User-Agent", "sendan-load"],
  ["Accept-Encoding", "gzip, deflate, br, zstd"],
];

type Settings = LoadSettings & { timeoutMs: number };
type Answer = Omit<RequestResult, "bytesOut">;
type Dial = (callback: buildConnector.Callback) => Socket;

/**
 * Connections to the one address of a run. A request brings only a method, a path, headers and a body, so nothing
 * in a file or in an answer can lead anywhere else. undici's Pool is not used because it searches all its connections
 * for each request, and cannot give up on one that is still connecting.
 */
export class Connections {
  readonly #url: URL;
  readonly #settings: Settings;
  readonly #dial: Dial;
  readonly #usualHeaders: string[];
  readonly #all = new Set<Connection>();
  readonly #idle: Connection[] = [];

  constructor(url: URL, settings: Settings) {
    this.#url = url;
    this.#settings = settings;
    this.#dial = dialer(url, settings);
    this.#usualHeaders = this.#headersWith([]);
  }

  get idle(): number {
    return this.#idle.length;
  }

  /** Calls `done` once, unless the connections are closed first. */
  send({ method, path, headers, body }: LoadRequest, done: (result: RequestResult) => void): void {
    const connection = this.#idle.pop() ?? new Connection(this.#url, this.#dial, this.#settings.timeoutMs);
    this.#all.add(connection);
    const allHeaders = headers?.length ? this.#headersWith(headers) : this.#usualHeaders;
    const reset = this.#settings.keepAlive === false;
    connection.send({ method, path, body, headers: allHeaders, reset }, ({ status, bytesIn, error, location }) => {
      if (status === 0) {
        this.#all.delete(connection);
        void connection.close();
      } else {
        this.#idle.push(connection);
      }
      done({ status, error, location, bytesIn, bytesOut: body?.length ?? 0 });
    });
  }

  async close(): Promise<void> {
    await Promise.all([...this.#all].map((connection) => connection.close()));
  }

  #headersWith(own: Header[]): string[] {
    const authorization = basicAuthorization(this.#url);
    const fromUrl: Header[] = authorization ? [["Authorization", authorization]] : [];
    const layers: Header[][] = [defaultHeaders, own, fromUrl, this.#settings.headers ?? []];
    return layers
      .reduce(overridden)
      .filter((header) => !isFramingHeader(header))
      .flat();
  }
}

function overridden(headers: Header[], by: Header[]): Header[] {
  const names = new Set(by.map(([name]) => name.toLowerCase()));
  return [...headers.filter(([name]) => !names.has(name.toLowerCase())), ...by];
}

function dialer(url: URL, { connectTo, ca, insecure }: Settings): Dial {
  const name = url.hostname.replace(/^\[|\]$/g, "");
  const connect = buildConnector({
    timeout: 0,
    // Shared, or each connection would parse the authorities again.
    secureContext: url.protocol === "https:" ? createSecureContext({ ca }) : undefined,
    rejectUnauthorized: !insecure,
    checkServerIdentity: (_address, certificate) => checkServerIdentity(name, certificate),
  });
  const address = {
    protocol: url.protocol,
    hostname: connectTo?.host ?? name,
    port: String(connectTo?.port ?? url.port),
    servername: isIP(name) ? undefined : name,
  };
  // The connector returns its socket, though its type does not say so.
  return (callback) => connect(address, callback) as unknown as Socket;
}

/** Carries one request at a time, and connects again by itself when the server hangs up between two. */
class Connection implements Dispatcher.DispatchHandler {
  readonly #client: Client;
  readonly #deadline: NodeJS.Timeout;
  #socket?: Socket;
  #done?: (answer: Answer) => void;
  #status = 0;
  #location?: string;
  #bytesIn = 0;

  constructor(url: URL, dial: Dial, timeoutMs: number) {
    this.#deadline = setTimeout(() => this.#finish(0, `timeout: no whole answer in ${timeoutMs / 1000}s`), timeoutMs);
    this.#client = new Client(url.origin, {
      headersTimeout: 0,
      bodyTimeout: 0,
      connect: (_origin, callback) => {
        this.#socket = dial(callback);
      },
    });
  }

  send(request: Dispatcher.DispatchOptions, done: (answer: Answer) => void): void {
    this.#done = done;
    this.#bytesIn = 0;
    this.#location = undefined;
    this.#deadline.refresh();
    this.#client.dispatch(request, this);
  }

  async close(): Promise<void> {
    this.#done = undefined;
    clearTimeout(this.#deadline);
    const destroyed = this.#client.destroy();
    this.#socket?.destroy();
    await destroyed;
  }

  /** undici tells this style of handler from its older one by this method. */
  onRequestStart(): void {}

  onResponseStart(_controller: unknown, status: number, { location }: IncomingHttpHeaders): void {
    this.#status = status;
    if (status >= 300 && status < 400 && location) this.#location = String(location);
  }

  onResponseData(_controller: unknown, chunk: Buffer): void {
    this.#bytesIn += chunk.length;
  }

  onResponseEnd(): void {
    const status = this.#status;
    this.#finish(status, status < 400 ? undefined : `${status} ${STATUS_CODES[status] ?? ""}`.trim());
  }

  onResponseError(_controller: unknown, error: NodeJS.ErrnoException): void {
    // A name with several addresses fails with an AggregateError, which has a code and no message.
    this.#finish(0, error.message.trim() || error.code || error.name);
  }

  #finish(status: number, error?: string): void {
    const done = this.#done;
    this.#done = undefined;
    done?.({ status, error, location: this.#location, bytesIn: this.#bytesIn });
  }
}
