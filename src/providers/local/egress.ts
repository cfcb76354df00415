import { networkInterfaces } from "node:os";
import { type AddressPlan, mtu } from "./addresses.js";
import { ip } from "./commands.js";
import type { Layout } from "./layout.js";
import type { Service } from "./services.js";

/**
 * Lets machines reach the outside. slirp4netns turns their packets into the host's ordinary sockets, so the host needs
 * no forwarding or NAT.
 */
export function egressService(layout: Layout, plan: AddressPlan): Service {
  const options = ["--configure", `--cidr=${plan.egress}`, `--mtu=${mtu}`, "--disable-host-loopback"];
  return {
    name: "egress",
    config: "",
    argv: () => ["slirp4netns", ...options, "--netns-type=path", layout.namespace, "egress"],
    ready: async () => (await ip(layout, "route show default")).includes("egress"),
  };
}

export function hostAddresses(): string[] {
  const all = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  return all.filter(({ family }) => family === "IPv4").map(({ address }) => address);
}
