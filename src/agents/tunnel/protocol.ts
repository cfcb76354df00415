// An agent on a node opens a TLS connection to a server, and then the two swap roles: the server is the HTTP/2 client.
// Its first request is a greeting, and each later one a CONNECT that the API server has asked for.
import type { Duplex } from "node:stream";

export const greeting = {
  path: "/greeting",
  /** Tells the replicas behind the one address apart. */
  server: "sendan-server",
  /** How many agents the server has, by which each paces its search for further servers. */
  agents: "sendan-agents",
  token: "sendan-token",
  address: "sendan-address",
} as const;

/** Of an agent's token, so that it is good for nothing else. */
export const audience = "sendan-tunnel";
export const agentUser = "system:serviceaccount:kube-system:tunnel";

export const pingEveryMs = 3000;
export const silentForMs = 15_000;

/** Each side may finish sending while it still receives. If either breaks, so does the other. */
export function splice(a: Duplex, b: Duplex): void {
  for (const [from, to] of [
    [a, b],
    [b, a],
  ] as const) {
    from.pipe(to);
    from.on("error", () => to.destroy()).on("close", () => (from.readableEnded ? to.end() : to.destroy()));
  }
}
