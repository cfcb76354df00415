import { once } from "node:events";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { type ConnectionOptions, connect, type TLSSocket } from "node:tls";

/** Streams a snapshot to the listener of src/bootstrap/etcd.ts. Returns false if nothing listens there. */
export async function sendSnapshot(to: ConnectionOptions, open: () => Promise<Readable>): Promise<boolean> {
  const socket = connect(to);
  socket.setTimeout(60_000, () => socket.destroy(new Error("the machine stopped taking the snapshot")));
  try {
    if (!(await connects(socket))) return false;
    const closed = once(socket.resume(), "close");
    await Promise.all([closed, open().then((snapshot) => pipeline(snapshot, socket))]);
    return true;
  } finally {
    socket.destroy();
  }
}

export async function isListening(to: ConnectionOptions): Promise<boolean> {
  const socket = connect(to).on("error", () => {});
  return connects(socket).finally(() => socket.destroy());
}

function connects(socket: TLSSocket): Promise<boolean> {
  return once(socket, "secureConnect", { signal: AbortSignal.timeout(3000) }).then(Boolean, () => false);
}
