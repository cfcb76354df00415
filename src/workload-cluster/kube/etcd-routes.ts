// The manager's side of the listeners in src/bootstrap/etcd-routes.ts.
import { once } from "node:events";
import { addAbortSignal, type Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { connect } from "node:tls";
import { type EtcdRoutes, listedDigest, routesDigest, routesRuleset } from "../../bootstrap/etcd-routes.js";
import { ports } from "../../bootstrap/ports.js";
import type { Credentials } from "../../kube/client/transport.js";
import { pause } from "../../time.js";

const callMs = 3000;

interface Caller {
  credentials: Credentials;
  /** Opens the connection, if not this process itself. */
  dial?(host: string, port: number): Promise<Duplex>;
}

async function call(host: string, port: number, { credentials, dial }: Caller, message?: string): Promise<string> {
  const options = { host, port, socket: await dial?.(host, port), ...credentials };
  const socket = addAbortSignal(AbortSignal.timeout(callMs), connect(options));
  try {
    await once(socket, "secureConnect");
    if (message) socket.end(message);
    return await text(socket);
  } finally {
    socket.destroy();
  }
}

export function getRoutes(host: string, caller: Caller): Promise<string | undefined> {
  return call(host, ports.getEtcdRoutes, caller).then(
    (listing) => listedDigest(listing) ?? "none",
    () => undefined,
  );
}

/** The machine applies them a moment after it has taken them, so only reading them back tells the outcome. */
export async function setRoutes(host: string, caller: Caller, routes: EtcdRoutes): Promise<boolean> {
  await call(host, ports.setEtcdRoutes, caller, routesRuleset(routes)).catch(() => {});
  for (const deadline = performance.now() + callMs; performance.now() < deadline; ) {
    await pause(200);
    if ((await getRoutes(host, caller)) === routesDigest(routes)) return true;
  }
  return false;
}
