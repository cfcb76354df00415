import { expect, test } from "vitest";
import { frontendLines } from "../ingress/config.js";
import { ruleset } from "./ruleset.js";

test.each([undefined, true])(
  "an ingress node refuses the cluster's own nodes exactly while it believes a PROXY header (without one: %s)",
  (withoutProxyHeader) => {
    const self = { address: "192.0.2.1", gateway: "10.244.0.1", podRange: "10.244.0.0/24", isIngress: true };
    const rules = ruleset({
      self,
      peers: [],
      podRange: "10.244.0.0/16",
      metadataAddress: "198.51.100.254",
      withoutProxyHeader,
    });
    const frontends = frontendLines({ host: "*", httpPort: 80, httpsPort: 443, withoutProxyHeader }, { pems: [] });
    const found = [/iifname != "lo" ip saddr .* tcp dport \{ 80, 443 \}/.test(rules), frontends.includes("proxyproto")];
    expect(found).toEqual([!withoutProxyHeader, !withoutProxyHeader]);
  },
);
