import { once } from "node:events";
import { connect, type NetConnectOpts } from "node:net";

/** Rejects unless something there takes a connection within a second. */
export async function acceptsConnections(address: NetConnectOpts): Promise<true> {
  const socket = connect(address);
  try {
    await once(socket, "connect", { signal: AbortSignal.timeout(1000) });
    return true;
  } finally {
    socket.destroy();
  }
}
