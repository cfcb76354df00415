import { EventEmitter } from "node:events";
import type { Readable } from "node:stream";
import { Agent, request } from "undici";
import { messageOf } from "../../errors.js";
import { type Appliance, type Cloud, CloudError } from "../drivers.js";
import { inBatches } from "./batches.js";
import type { Endpoint } from "./endpoint.js";
import {
  applianceMethods,
  argumentsHeader,
  type Call,
  type CloudGroups,
  cloudMethods,
  type MethodList,
  type MethodLists,
  type Reply,
} from "./protocol.js";

export interface ConnectOptions {
  /** The deadline of each call. */
  timeoutMs?: number;
  /** What errors call the other side. */
  peer?: string;
  /** Sends calls that are made at one moment as one. The other side must serve batches. */
  batched?: boolean;
}

/** With `ca`, the only authority that is trusted for an `https` URL. */
type Target = Endpoint & { ca?: string };

/** One pool for each cloud. Idle connections do not keep the process alive, so there is nothing to close. */
const dispatchers = new Map<string | undefined, Agent>();

function dispatcherFor(ca: string | undefined): Agent {
  const pool = { connections: 64, keepAliveTimeout: 30_000, keepAliveMaxTimeout: 30_000, connect: { ca } };
  const dispatcher = dispatchers.get(ca) ?? new Agent(pool);
  dispatchers.set(ca, dispatcher);
  return dispatcher;
}

async function call({ url, token, ca }: Target, name: string, args: unknown[], options: ConnectOptions) {
  const { timeoutMs = 30_000, peer = "cloud" } = options;
  // An AbortSignal for each call would cost more than the call.
  const signal: EventEmitter & { reason?: Error } = new EventEmitter();
  const deadline = setTimeout(() => {
    signal.reason = new Error(`no answer in ${timeoutMs / 1000} s`);
    signal.emit("abort");
  }, timeoutMs).unref();
  let reply: Reply;
  try {
    const { body } = await request(`${url}/v1/${name}`, {
      dispatcher: dispatcherFor(ca),
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: JSON.stringify(args),
      signal,
    });
    reply = (await body.json()) as Reply;
  } catch (error) {
    throw new CloudError("unavailable", `the ${peer} at ${url} did not answer ${name}: ${messageOf(error)}`);
  } finally {
    clearTimeout(deadline);
  }
  if (reply.error) throw new CloudError(reply.error.kind, reply.error.message);
  return reply.result;
}

/** A call that sends a stream after its arguments, or gets one back. It ends only if it stalls. */
export async function callWithStream(
  { url, token, ca }: Target,
  name: string,
  args: unknown[],
  { upload, peer }: { upload?: Readable; peer: string },
): Promise<unknown> {
  const text = JSON.stringify(args);
  let reply: Reply;
  try {
    const { headers, body } = await request(`${url}/v1/${name}`, {
      dispatcher: dispatcherFor(ca),
      method: "POST",
      headers: {
        authorization: `Bearer ${token}`,
        [argumentsHeader]: upload && Buffer.from(text).toString("base64"),
      },
      body: upload ?? text,
    });
    if (headers["content-type"] === "application/octet-stream") return body;
    reply = (await body.json()) as Reply;
  } catch (error) {
    throw new CloudError("unavailable", `the ${peer} at ${url} did not answer ${name}: ${messageOf(error)}`);
  }
  if (reply.error) throw new CloudError(reply.error.kind, reply.error.message);
  return reply.result;
}

const batchers = new WeakMap<Target, Call>();

/** A client for one group of methods, such as `connectGroup<Faults>(endpoint, "faults", { kill: true })`. */
export function connectGroup<Group>(
  endpoint: Target,
  group: string,
  methods: MethodList<Group>,
  options: ConnectOptions = {},
): Group {
  const direct: Call = (name, args) => call(endpoint, name, args, options);
  const send = options.batched ? (batchers.get(endpoint) ?? inBatches(direct)) : direct;
  if (options.batched) batchers.set(endpoint, send);
  const remote =
    (method: string) =>
    (...args: unknown[]) =>
      send(`${group}/${method}`, args);
  return Object.fromEntries(Object.keys(methods).map((method) => [method, remote(method)])) as Group;
}

function connectGroups<Groups>(endpoint: Target, lists: MethodLists<Groups>, options: ConnectOptions): Groups {
  const connect = ([group, methods]: [string, object]) => [group, connectGroup(endpoint, group, methods, options)];
  return Object.fromEntries(Object.entries<object>(lists).map(connect));
}

export function connectCloud(endpoint: Endpoint, options: ConnectOptions = {}): Cloud {
  const { cloud, ...drivers } = connectGroups<CloudGroups>(endpoint, cloudMethods, options);
  return { ...cloud, ...drivers };
}

export function connectAppliance(endpoint: Target): Appliance {
  const { compute, loadBalancers } = connectGroups<Appliance>(endpoint, applianceMethods, { peer: "appliance" });
  // Lists are part of the Provider's survey, which a silent appliance must not hold up for long.
  const quick = connectGroups<Appliance>(endpoint, applianceMethods, { peer: "appliance", timeoutMs: 5000 });
  return {
    compute: { ...compute, listPorts: quick.compute.listPorts },
    loadBalancers: { ...loadBalancers, list: quick.loadBalancers.list },
  };
}
