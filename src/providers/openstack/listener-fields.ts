// What Octavia is asked for, by the kind of its provider. Settings that it stores only on members, or not at all, are
// kept in the pool's description, so that they can be read back.
import { everybody } from "../../api/load-balancer.js";
import { type BalancerSettings, CloudError, type Listener } from "../drivers.js";
import { toLabel } from "./labels.js";

/** Octavia reads an empty list of ranges as "everybody". So "nobody" is written as an address that no client has. */
export const nobody = "0.0.0.0/32";

/** The only one that the OVN provider has. No other pool of Sendan's has it, so it also tells the two kinds apart. */
export const ovnAlgorithm = "SOURCE_IP_PORT";

/** Octavia's default of 50 s would cut off a quiet watch or `kubectl exec`. */
const idleMs = 4 * 3_600_000;

const checkTimes = { delay: 3, timeout: 2, max_retries: 1, max_retries_down: 2 };

export type ListenerFields = (
  listener: Listener,
  settings: BalancerSettings,
) => {
  listener: { protocol: "TCP"; protocol_port: number; allowed_cidrs?: string[] };
  pool: { protocol: string; lb_algorithm: string; description: string };
  healthmonitor: { type: string; url_path?: string };
};

function notes({ memberPort }: Listener, { healthCheck, closeUnhealthy }: BalancerSettings): Record<string, string> {
  return { memberPort: `${memberPort}`, checkPort: `${healthCheck.port}`, closeUnhealthy: `${closeUnhealthy}` };
}

/** For amphorae, and appliances that can do what they do. */
export const proxyFields: ListenerFields = (listener, settings) => {
  const { allowedSources, healthCheck } = settings;
  const timeouts = { timeout_client_data: idleMs, timeout_member_data: idleMs };
  const allowed_cidrs = allowedSources.length > 0 ? [...new Set(allowedSources)].sort() : [nobody];
  return {
    listener: { protocol: "TCP", protocol_port: listener.port, allowed_cidrs, ...timeouts },
    pool: {
      protocol: listener.proxyProtocol ? "PROXY" : "TCP",
      lb_algorithm: "LEAST_CONNECTIONS",
      description: toLabel({}, notes(listener, settings)),
    },
    healthmonitor: { type: healthCheck.protocol.toUpperCase(), url_path: healthCheck.path, ...checkTimes },
  };
};

/** OVN's only check is whether the member's own port takes a connection. That stands in for the one asked for. */
export const ovnFields: ListenerFields = (listener, settings) => {
  if (listener.proxyProtocol || !settings.allowedSources.includes(everybody))
    throw new CloudError("invalid", "Octavia's ovn provider can neither limit its clients nor send a PROXY header");
  const { protocol: check, path } = settings.healthCheck;
  const description = toLabel({}, { ...notes(listener, settings), check, path });
  return {
    listener: { protocol: "TCP", protocol_port: listener.port },
    pool: { protocol: "TCP", lb_algorithm: ovnAlgorithm, description },
    healthmonitor: { type: "TCP", ...checkTimes },
  };
};
