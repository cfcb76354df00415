import type { LogFieldNames } from "./log-json.js";

/** Which requests are sent, and when. Rates are in requests a second. */
export type LoadSource =
  /** GET the plan's URL. */
  | { kind: "constant"; rate: number }
  /** The requests of a vegeta target file, in turn. Without `methods`, all of them. */
  | { kind: "targets"; file: string; rate: number; methods?: string[] }
  /** An access log, with its own timing. */
  | {
      kind: "replay";
      file: string;
      speed: number;
      /** Without them, only GET and HEAD. */
      methods?: string[];
      /** The longest silence. */
      maxGapMs?: number;
      /** Whose lines to send, of a log that names hosts. Without them, the target's. */
      hosts?: string[];
      fields?: LogFieldNames;
    };

export type Header = [name: string, value: string];

/** Everything about a run but its URL, which may be known only once a workload is deployed. */
export interface LoadSettings {
  source: LoadSource;
  /** Without it, the run lasts until its file ends or it is aborted. */
  durationMs?: number;
  /** Start the file again when it ends. */
  repeat?: boolean;
  /** Connect here, and keep the URL's Host header and TLS name. */
  connectTo?: { host: string; port?: number };
  /** Sent with every request, in place of a target's headers of the same name. */
  headers?: Header[];
  /** Certificate authorities in PEM, trusted in place of the usual ones. */
  ca?: string;
  insecure?: boolean;
  /** For one request, from connecting to the last byte. */
  timeoutMs?: number;
  maxInFlight?: number;
  /** False opens a connection for each request. */
  keepAlive?: boolean;
}

export interface LoadPlan extends LoadSettings {
  /** The only place that requests go to. Paths from a file are added to its path. */
  url: string;
}

export const loadDefaults = { timeoutMs: 30_000, maxInFlight: 1000, maxGapMs: 60_000 };

export interface LoadRequest {
  method: string;
  path: string;
  headers?: Header[];
  body?: Buffer;
}

export interface ScheduledRequest {
  /** Milliseconds from the start of the run. */
  at: number;
  request: LoadRequest;
}
