// Access logs in JSON.
import { hostInUrl, type LogFields, requestLine, textFields } from "./log-text.js";

export const logFields = ["time", "method", "path", "query", "host", "request"] as const;

/** Where a log keeps these fields, for one that uses none of the usual names. */
export type LogFieldNames = Partial<Record<(typeof logFields)[number], string>>;

/** Where servers and log shippers put each field, best first. Names are in lower case, and nesting is a dot. */
const usualNames = {
  time: `start_time startutc started_at edgestarttimestamp msec ts time_iso8601 time_local timestamp @timestamp time
    requesttime datetime date`,
  method: `request.method method request_method requestmethod http_method httpmethod http.method http.request.method
    httprequest.requestmethod clientrequestmethod properties.httpmethod req.method verb`,
  path: `request.uri request_uri requesturi url.original x-envoy-origin-path uri path requestpath request_path url.path
    url request.url request.path httprequest.requesturl clientrequesturi properties.originalrequesturiwithargs
    properties.requesturi req.url`,
  query: "query_string request_query args query url.query properties.requestquery",
  host: `request.host request.headers.host req.headers.host :authority authority requesthost request_host http_host
    vhost url.domain clientrequesthost properties.originalhost domainname host`,
  request: "request request_line",
  wrapped: "log message textpayload jsonpayload.message",
};
type Field = keyof typeof usualNames;

export class JsonLog {
  /** The names in the first object, for the message that says how to choose among them. */
  firstNames?: string[];
  readonly #names = new Map(Object.entries(usualNames).map(([field, names]) => [field, names.split(/\s+/)]));
  /** Only objects on the way to a wanted name are opened. */
  readonly #parents: Set<string>;

  constructor(given: LogFieldNames = {}) {
    if (given.path) this.#names.delete("request");
    for (const [field, name] of Object.entries(given)) this.#names.set(field, [name.toLowerCase()]);
    const parentsIn = (name: string) => [...name.matchAll(/\./g)].map(({ index }) => name.slice(0, index));
    this.#parents = new Set([...this.#names.values()].flat().flatMap(parentsIn));
  }

  fields(text: string, unwrap = true): LogFields | undefined {
    let object: object;
    try {
      object = JSON.parse(text) ?? {};
    } catch {
      return undefined;
    }
    this.firstNames ??= [...flatten(object, (name) => name.split(".").length < 4).keys()];
    const values = flatten(object, (name) => this.#parents.has(name));
    const candidates = (name: Field) => this.#names.get(name)?.map((key) => values.get(key));
    const field = (name: Field) => candidates(name)?.find((value) => value && value !== "-");
    const fromLine = requestLine(field("request") ?? "");
    const method = fromLine.method ?? field("method");
    // Docker and log shippers wrap the server's own line in an object.
    const inner = field("wrapped");
    if (!method && inner && unwrap) return textFields(inner) ?? this.fields(inner, false);
    const target = fromLine.target ?? field("path") ?? field("request");
    const host = fromLine.target ? field("host") : (hostInUrl(target) ?? field("host"));
    return { time: field("time"), method, target, query: field("query"), host };
  }
}

function flatten(
  object: object,
  opens: (name: string) => boolean,
  prefix = "",
  into = new Map<string, string>(),
): Map<string, string> {
  for (const [key, value] of Object.entries(object)) {
    const name = prefix + key.toLowerCase();
    if (typeof value === "string" || typeof value === "number") into.set(name, String(value).trim());
    else if (value && opens(name)) flatten(value, opens, `${name}.`, into);
  }
  return into;
}
