import { acceptsConnections } from "../../host/sockets.js";
import { waitFor } from "../../time.js";

/**
 * Resolves once any member takes connections. An API server that starts before that looks for etcd at growing intervals,
 * gives up after 20 s, and is then restarted at growing intervals too.
 */
export async function untilEtcdListens(hosts: string[], port: number, signal: AbortSignal): Promise<void> {
  const any = () => Promise.any(hosts.map((host) => acceptsConnections({ host, port })));
  await waitFor("etcd", any, { timeoutMs: Infinity, intervalMs: 200, signal });
}
