// Access logs that are lines of text.

export type LogFields = { time?: string; method?: string; target?: string; query?: string; host?: string };

const quoted = String.raw`"([^"\\]*(?:\\.[^"\\]*)*)"`;
const bracketedTime = String.raw`\[([^[\]]{10,40})\]`;
/** A name with a dot, or any name with a port. An address or a time is neither. */
const siteName = String.raw`(?:[\w-]{1,63}\.){1,9}[a-z][\w-]*(?::\d+)?|[a-z][\w-]*:\d+`;

const common = new RegExp(String.raw`${bracketedTime}\s+${quoted}`);
const virtualHost = new RegExp(String.raw`(?:^|\s)(${siteName}) \S+ \S+ \S+ $`, "i");
const everyQuoted = new RegExp(quoted, "g");
const aws = new RegExp(String.raw`^(?:\w+ )?(\d{4}-\S+Z) (?:\S+ ){10}${quoted}`);
const haproxy = new RegExp(String.raw`${bracketedTime} \S{1,200} \S{1,200} (?:[-+]?\d+/){4}[^"]{0,4000}${quoted}`);
const capturedHost = new RegExp(`[{|](${siteName})[|}]`, "i");
const hostAndPath = new RegExp(`^(${siteName})(/.*)`, "i");

export function textFields(line: string): LogFields | undefined {
  return commonFields(line) ?? awsFields(line) ?? haproxyFields(line);
}

export function requestLine(text: string): LogFields {
  const [, method, target] = /^(\S+)\s(.+?)(?:\sHTTP\/[\d.]+)?$/i.exec(text) ?? [];
  return { method, target };
}

/** Load balancers log the whole URL of an ordinary request. A web server does so only for one that seeks a proxy. */
export function hostInUrl(target = ""): string | undefined {
  return /^https?:\/\/([^/?#]+)/i.exec(target)?.[1];
}

/** Servers log a quote, a backslash or a byte outside ASCII as an escape. */
function unescaped(request: string): string {
  return request.replace(/\\(?:x([\da-f]{2})|(["\\]))/gi, (_, hex, plain) => plain ?? `%${hex}`);
}

/** Common, combined, ingress-nginx and Envoy's default all have `[time] "request"`, whatever stands around it. */
function commonFields(line: string): LogFields | undefined {
  const match = common.exec(line);
  if (!match) return undefined;
  const { 0: whole, 1: time = "", 2: request = "", index } = match;
  const host = time.endsWith("Z")
    ? envoyAuthority(line.slice(index + whole.length))
    : virtualHost.exec(line.slice(Math.max(0, index - 400), index))?.[1];
  return { time, ...requestLine(unescaped(request)), host };
}

/** Envoy and Istio end their quoted fields with the client's address and agent, an ID, the host and the upstream. */
function envoyAuthority(afterRequest: string): string | undefined {
  const fields = [...afterRequest.slice(0, 4000).matchAll(everyQuoted)];
  return fields.length >= 5 ? fields.at(-2)?.[1] : undefined;
}

/** AWS's Application and Classic Load Balancers. */
function awsFields(line: string): LogFields | undefined {
  const [, time, request] = aws.exec(line) ?? [];
  if (request === undefined) return undefined;
  const { method, target } = requestLine(unescaped(request));
  return { time, method, target, host: hostInUrl(target) };
}

/** `option httplog` and `httpslog`. The host is in an HTTP/2 request's URL, or among the captured headers. */
function haproxyFields(line: string): LogFields | undefined {
  const [whole, time, request] = haproxy.exec(line) ?? [];
  if (whole === undefined || request === undefined) return undefined;
  const { method, target = "" } = requestLine(request.replace(/#(?=[\dA-F]{2})/g, "%"));
  // HAProxy's ingress controller logs `host/path`.
  const [, host = hostInUrl(target) ?? capturedHost.exec(whole)?.[1], path = target] = hostAndPath.exec(target) ?? [];
  return { time, method, target: path, host };
}
