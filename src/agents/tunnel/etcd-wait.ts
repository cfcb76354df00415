import { once } from "node:events";
import { connect } from "node:net";
import { waitFor } from "../../time.js";

async function knock(host: string, port: number): Promise<true> {
  const socket = connect({ host, port }).on("error", () => {});
  try {
    await once(socket, "connect", { signal: AbortSignal.timeout(1000) });
    return true;
  } finally {
    socket.destroy();
  }
}

/**
 * Resolves once any member takes connections. An API server that starts before that looks for etcd at growing intervals,
 * gives up after 20 s, and is then restarted at growing intervals too.
 */
export async function untilEtcdListens(hosts: string[], port: number, signal: AbortSignal): Promise<void> {
  const any = () => Promise.any(hosts.map((host) => knock(host, port)));
  await waitFor("etcd", any, { timeoutMs: Infinity, intervalMs: 200, signal });
}
