import { hash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { pipeline, Readable } from "node:stream";
import { Failure, messageOf } from "../../errors.js";
import { readAtMost } from "../../host/files.js";
import { parseJson } from "../../json.js";
import { type Appliance, type Cloud, CloudError, type CloudErrorKind } from "../drivers.js";
import type { Endpoint } from "./endpoint.js";
import { applianceMethods, argumentsHeader, type Call, cloudMethods, maxRequestBytes, type Reply } from "./protocol.js";

export interface ServeOptions {
  /** Further groups by name, such as `faults`. Each is a plain object, and all of its own functions can be called. */
  groups?: Record<string, object>;
  /** Also serves `batch/run`, which takes a list of calls, and answers with the list of their replies. */
  batches?: boolean;
  /** Told of every error that is not a CloudError. The caller sees those as `unavailable`. */
  onError?: (error: unknown, call: string) => void;
}

export interface CloudServer {
  /** With the port filled in, if the endpoint asked for port 0. */
  endpoint: Endpoint;
  close(): Promise<void>;
}

const statuses = {
  invalid: 400,
  denied: 401,
  quota: 403,
  "not-found": 404,
  conflict: 409,
  unavailable: 503,
} as const satisfies Record<CloudErrorKind, number>;

const stalledUploadMs = 10 * 60_000;

const digest = (text: string) => hash("sha256", text, "buffer");

/** Whether an Authorization header carries the token. The time taken says nothing of the token. */
export function hasBearerToken(header: string | undefined, token: string): boolean {
  return timingSafeEqual(digest(header ?? ""), digest(`Bearer ${token}`));
}

/** What a caller may call, by `GROUP/METHOD`. */
export type Methods = Map<string, (args: unknown[]) => unknown>;

export interface Api extends Pick<ServeOptions, "onError"> {
  /** What errors call it. */
  name: string;
  /** What an Authorization header opens. Throws `denied` if nothing. */
  open(header: string | undefined): Methods;
  tls?: { cert: string; key: string };
  /** A request may then take any time to arrive, so long as it does not stall. */
  takesUploads?: boolean;
}

function methodTable(lists: Record<string, object>, targets: object): Methods {
  const table: Methods = new Map();
  for (const [group, listed] of Object.entries(lists)) {
    const target: object = Reflect.get(targets, group);
    for (const method of Object.keys(listed)) {
      table.set(`${group}/${method}`, (args) => Reflect.apply(Reflect.get(target, method), target, args));
    }
  }
  return table;
}

async function answer(api: Api, request: IncomingMessage): Promise<unknown> {
  const { method: verb, url = "", headers } = request;
  const methods = api.open(headers.authorization);
  const name = url.replace(/^\/v1\//, "");
  const method = verb === "POST" && methods.get(name);
  if (!method) throw new CloudError("invalid", `this ${api.name} has no method ${name}`);
  const ofUpload = api.takesUploads && headers[argumentsHeader];
  const body = ofUpload
    ? Buffer.from(String(ofUpload), "base64")
    : await readAtMost(request.iterator({ destroyOnReturn: false }), maxRequestBytes);
  if (!body) throw new CloudError("invalid", `the request is larger than ${maxRequestBytes} bytes`);
  const args = parseJson(body.toString());
  if (!Array.isArray(args)) throw new CloudError("invalid", `${name} takes a JSON array of arguments`);
  return method(ofUpload ? [...args, request.setTimeout(stalledUploadMs)] : args);
}

function errorReply(error: unknown, call: string, onError: Api["onError"]): NonNullable<Reply["error"]> {
  if (!(error instanceof CloudError)) onError?.(error, call);
  return { kind: error instanceof CloudError ? error.kind : "unavailable", message: messageOf(error) };
}

function runBatch(methods: Methods, calls: Parameters<Call>[], onError: Api["onError"]): Promise<Reply[]> {
  const run = async ([name, args]: Parameters<Call>): Promise<Reply> => {
    const method = methods.get(name);
    if (!method) throw new CloudError("invalid", `this cloud has no method ${name}`);
    return { result: await method(args) };
  };
  return Promise.all(calls.map((call) => run(call).catch((error) => ({ error: errorReply(error, call[0], onError) }))));
}

/** Node's own server, since a fleet makes a million calls, and a web framework would triple the cost of each. */
function requestListener(api: Api): RequestListener {
  return (request, response) => {
    const send = (status: number, reply: Reply): void => {
      const text = JSON.stringify(reply);
      request.resume();
      response.statusCode = status;
      response.setHeader("content-type", "application/json").end(text);
    };
    answer(api, request)
      .then((result) => {
        if (!(result instanceof Readable)) return send(200, { result });
        // An error breaks the connection, so the caller cannot take a part for the whole.
        pipeline(result, response.setHeader("content-type", "application/octet-stream"), () => {});
      })
      .catch((thrown) => {
        const error = errorReply(thrown, String(request.url), api.onError);
        send(statuses[error.kind], { error });
      });
  };
}

/** The URL that it returns has the port filled in, if port 0 was asked for. */
export async function serveApi(api: Api, url: string): Promise<{ url: string; close(): Promise<void> }> {
  const { protocol, hostname, port } = new URL(url);
  const server = api.tls ? createTlsServer(api.tls, requestListener(api)) : createServer(requestListener(api));
  server.listen(Number(port), hostname);
  // Longer than clients keep an idle connection, so that the server never closes one under a request.
  server.keepAliveTimeout = 120_000;
  if (api.takesUploads) server.requestTimeout = 0;
  await once(server, "listening").catch((error) => {
    throw new Failure(`the ${api.name} cannot listen at ${url}: ${messageOf(error)}. Free that port and try again.`);
  });
  return {
    url: `${protocol}//${hostname}:${(server.address() as { port: number }).port}`,
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}

/** Serves the cloud's drivers at the endpoint. Arguments arrive as sent: checking them is the cloud's job. */
export async function serveCloud(cloud: Cloud, endpoint: Endpoint, options: ServeOptions = {}): Promise<CloudServer> {
  const { groups, onError } = options;
  const { compute, securityGroups, loadBalancers, dns } = cloud;
  const targets = { ...groups, cloud, compute, securityGroups, loadBalancers, dns };
  const methods = methodTable({ ...groups, ...cloudMethods }, targets);
  const batch = ([calls]: unknown[]): unknown => runBatch(methods, calls as Parameters<Call>[], onError);
  const served = options.batches ? new Map(methods).set("batch/run", batch) : methods;
  const open = guard(served, endpoint.token, "the cloud refused the token. Use the one in its endpoint.json.");
  const { url, close } = await serveApi({ name: "cloud", open, onError }, endpoint.url);
  return { endpoint: { url, token: endpoint.token }, close };
}

export function serveAppliance(
  appliance: Appliance,
  { url, token }: Endpoint,
  options: Pick<Api, "tls" | "onError">,
): ReturnType<typeof serveApi> {
  const refusal = "the appliance refused the token. Use the one in its folder's secret/token.";
  const open = guard(methodTable(applianceMethods, appliance), token, refusal);
  return serveApi({ name: "appliance", open, ...options }, url);
}

function guard(methods: Methods, token: string, refusal: string): Api["open"] {
  return (header) => {
    if (hasBearerToken(header, token)) return methods;
    throw new CloudError("denied", refusal);
  };
}
