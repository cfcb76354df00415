// In Octavia, each of a load balancer's ports is a listener with a pool, a health monitor and members of its own.
import { isDeepStrictEqual } from "node:util";
import { everybody } from "../../api/load-balancer.js";
import type { Balancer, BalancerSettings, Listener, Member } from "../drivers.js";
import { readLabel } from "./labels.js";
import { type ListenerFields, nobody, ovnAlgorithm, proxyFields } from "./listener-fields.js";

interface Part {
  id: string;
  provisioning_status: string;
}
export interface OctaviaListener extends Part {
  protocol_port: number;
  allowed_cidrs: string[] | null;
  default_pool_id: string | null;
}
export interface OctaviaMonitor extends Part {
  type: string;
  url_path: string | null;
}
export interface OctaviaMember extends Part {
  name: string;
  address: string;
  protocol_port: number;
  monitor_port: number | null;
  weight: number;
  admin_state_up: boolean;
  operating_status: string;
}
export interface OctaviaPool extends Part {
  protocol: string;
  lb_algorithm: string;
  description: string;
  monitor?: OctaviaMonitor;
  members: OctaviaMember[];
}
export interface Parts {
  listeners: OctaviaListener[];
  pools: OctaviaPool[];
}

export interface Change {
  method: "POST" | "PUT" | "DELETE";
  path: string;
  json?: object;
}

const broken = (part: Part): boolean => part.provisioning_status === "ERROR";
const allowedRanges = ({ allowed_cidrs }: OctaviaListener): string[] => allowed_cidrs?.toSorted() ?? [everybody];
const listenerPool = ({ pools }: Parts, listener: OctaviaListener): OctaviaPool | undefined =>
  pools.find(({ id }) => id === listener.default_pool_id);

function poolNotes({ description }: OctaviaPool): { memberPort: number; checkPort: number; closeUnhealthy: boolean } {
  const { memberPort = 0, checkPort = 0, closeUnhealthy } = readLabel(description)?.notes ?? {};
  return { memberPort: Number(memberPort), checkPort: Number(checkPort), closeUnhealthy: closeUnhealthy === "true" };
}

function add(kind: string, fields: object): Change {
  return { method: "POST", path: `/${kind}s`, json: { [kind]: fields } };
}

function edit(kind: string, { id }: Part, fields: object): Change {
  return { method: "PUT", path: `/${kind}s/${id}`, json: { [kind]: fields } };
}

function remove(kind: string, { id }: Part): Change {
  return { method: "DELETE", path: `/${kind}s/${id}` };
}

/** The next change towards the settings. Octavia takes one at a time. */
export function nextChange(
  id: string,
  parts: Parts,
  settings: BalancerSettings,
  tags: string[],
  listenerFields: ListenerFields = proxyFields,
): Change | undefined {
  const isWanted = ({ protocol_port }: OctaviaListener): boolean =>
    settings.listeners.some(({ port }) => port === protocol_port);
  const strayListener = parts.listeners.find((listener) => broken(listener) || !isWanted(listener));
  const strayPool = parts.pools.find(
    (pool) => !parts.listeners.some((listener) => listener.default_pool_id === pool.id),
  );
  // The pool is deleted first. A pool without a listener shows in no setting, so no later call would remove it.
  const unwantedPool = strayListener ? listenerPool(parts, strayListener) : strayPool;
  if (unwantedPool) return remove("pool", unwantedPool);
  if (strayListener) return remove("listener", strayListener);

  for (const wanted of settings.listeners) {
    const fields = listenerFields(wanted, settings);
    const named = { name: `port ${wanted.port}`, tags };
    const listener = parts.listeners.find(({ protocol_port }) => protocol_port === wanted.port);
    if (!listener) return add("listener", { ...named, ...fields.listener, loadbalancer_id: id });
    const { allowed_cidrs } = fields.listener;
    if (allowed_cidrs && !isDeepStrictEqual(allowedRanges(listener), allowed_cidrs))
      return edit("listener", listener, { allowed_cidrs });

    const pool = listenerPool(parts, listener);
    if (!pool) return add("pool", { ...named, ...fields.pool, listener_id: listener.id });
    const { protocol, description } = fields.pool;
    if (broken(pool) || pool.protocol !== protocol) return remove("pool", pool);
    if (pool.description !== description) return edit("pool", pool, { description });

    const { monitor } = pool;
    if (!monitor) return add("healthmonitor", { ...named, ...fields.healthmonitor, pool_id: pool.id });
    const { type, url_path } = fields.healthmonitor;
    if (broken(monitor) || monitor.type !== type) return remove("healthmonitor", monitor);
    if (url_path && monitor.url_path !== url_path) return edit("healthmonitor", monitor, { url_path });
  }
  return undefined;
}

/**
 * Reads the settings back. A listener that is half made, or differs from the first, gets the member port 0. That
 * matches no request, so the caller configures it again.
 */
export function readSettings(parts: Parts): BalancerSettings {
  const sorted = parts.listeners.toSorted((a, b) => a.protocol_port - b.protocol_port);
  const shared = sharedSettings(parts, sorted[0]);
  const listeners = sorted.map((listener): Listener => {
    const pool = listenerPool(parts, listener);
    const isWhole = pool?.monitor && ![listener, pool, pool.monitor].some(broken);
    const isRight = isWhole && isDeepStrictEqual(sharedSettings(parts, listener), shared);
    const memberPort = isRight ? poolNotes(pool).memberPort : 0;
    return { port: listener.protocol_port, memberPort, proxyProtocol: pool?.protocol === "PROXY" };
  });
  return { ...shared, listeners };
}

/** The settings that are the whole load balancer's, as one of its listeners has them. */
function sharedSettings(parts: Parts, listener?: OctaviaListener): Omit<BalancerSettings, "listeners"> {
  const pool = listener && listenerPool(parts, listener);
  const { checkPort: port = 0, closeUnhealthy = false } = pool ? poolNotes(pool) : {};
  const { type, url_path } = pool?.monitor ?? {};
  const { check = type?.toLowerCase(), path = url_path ?? "" } = readLabel(pool?.description)?.notes ?? {};
  return {
    allowedSources: listener ? allowedRanges(listener).filter((range) => range !== nobody) : [],
    healthCheck: { protocol: check === "https" ? "https" : "http", port, path },
    closeUnhealthy,
  };
}

/** OVN ignores weights, and refuses a port for checks. A member that is disabled there keeps its connections. */
export function memberFields(pool: OctaviaPool, members: Member[]): Partial<OctaviaMember>[] {
  const { memberPort, checkPort } = poolNotes(pool);
  return members.map(({ name, address, draining }) => ({
    name,
    address,
    protocol_port: memberPort,
    ...(pool.lb_algorithm === ovnAlgorithm
      ? { weight: 1, admin_state_up: !draining }
      : { weight: draining ? 0 : 1, monitor_port: checkPort }),
  }));
}

const isDisabled = (pool: OctaviaPool, { admin_state_up }: OctaviaMember): boolean =>
  pool.lb_algorithm === ovnAlgorithm && !admin_state_up;

function findMember(pool: OctaviaPool, member: Member): OctaviaMember | undefined {
  const [wanted = {}] = memberFields(pool, [member]);
  return pool.members.find((held) => !broken(held) && isDeepStrictEqual({ ...held, ...wanted }, held));
}

export function holdsExactly(pool: OctaviaPool, members: Member[]): boolean {
  return pool.members.length === members.length && members.every((member) => findMember(pool, member));
}

/** A member without weight is DRAINING for as long as it passes its checks. */
function passes(member: OctaviaMember | undefined): boolean {
  return member?.operating_status === "ONLINE" || member?.operating_status === "DRAINING";
}

/**
 * Reads the members back. One that the pools disagree on gets a changed name. That matches no request, so the caller
 * sets the members again.
 */
export function readMembers({ pools }: Parts): Balancer["members"] {
  const listed = pools.flatMap((pool) => pool.members.map((one) => ({ ...one, disabled: isDisabled(pool, one) })));
  const held = new Map(listed.map((member) => [member.address, member]));
  const members = [...held.values()].map(({ name, address, weight, disabled }) => {
    const member = { name, address, draining: disabled || weight === 0 };
    const entries = pools.map((pool) => findMember(pool, member));
    if (entries.includes(undefined)) return { ...member, name: `${name} (in part)`, healthy: false };
    // OVN stops checking a member that drains. Taken for failed, it would get no time to finish its connections.
    return { ...member, healthy: disabled || entries.every(passes) };
  });
  return members.sort((a, b) => a.name.localeCompare(b.name));
}

/**
 * Whether no member's health can change without a change in the load balancer's own status. That is so while all are
 * well and it is ONLINE, or none is and it is down. While it is DEGRADED, one may recover as another fails.
 */
export function statusTellsAll(operatingStatus: string, { pools }: Parts): boolean {
  const entries = pools.flatMap(({ members }) => members);
  if (operatingStatus === "ONLINE") return entries.every(passes);
  return operatingStatus !== "DEGRADED" && !entries.some(passes);
}
