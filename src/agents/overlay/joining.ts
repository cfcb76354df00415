import { connect } from "node:net";
import { pause } from "../../time.js";
import type { Member } from "./members.js";

/** How long a peer that looks Ready may stay silent before it is taken for dead. */
export const patienceMs = 5000;

/**
 * The peers that keep a new node from taking pods. A dead node looks Ready for most of a minute, so silent ones are
 * given up on, but only once another peer has shown that the fault is not here.
 */
export function awaitedPeers(peers: Member[], answered: ReadonlySet<string>, waitedMs: number): Member[] {
  const reachesSomeone = peers.some(({ name }) => answered.has(name));
  if (reachesSomeone && waitedMs >= patienceMs) return [];
  return peers.filter(({ name, serving }) => serving && !answered.has(name));
}

const discardPort = 9;

/** One round trip through the tunnel. The peer's kernel answers, by refusing the connection, so no server is needed. */
function answers(self: Member, peer: Member): Promise<boolean> {
  const socket = connect({ host: peer.gateway, port: discardPort, localAddress: self.gateway, timeout: 300 });
  return new Promise<boolean>((resolve) => {
    socket.on("connect", () => resolve(true));
    socket.on("error", (error: NodeJS.ErrnoException) => resolve(error.code === "ECONNREFUSED"));
    socket.on("timeout", () => resolve(false));
  }).finally(() => socket.destroy());
}

/**
 * Each call probes the peers that have yet to answer, for up to a second, and resolves to those still awaited.
 * Patience runs from the first call.
 */
export function peerProber(): (self: Member, peers: Member[]) => Promise<Member[]> {
  const answered = new Set<string>();
  let began: number | undefined;
  return async (self, peers) => {
    began ??= performance.now();
    const deadline = performance.now() + 1000;
    for (;;) {
      const silent = peers.filter(({ name }) => !answered.has(name));
      await Promise.all(silent.map(async (peer) => (await answers(self, peer)) && answered.add(peer.name)));
      const awaited = awaitedPeers(peers, answered, performance.now() - began);
      if (awaited.length === 0 || performance.now() >= deadline) return awaited;
      await pause(50);
    }
  };
}
