import type { Cluster } from "../../api/cluster.js";
import { type StubDomain, stubDomainFlaw } from "../../api/dns.js";
import type { Edition } from "../../api/editions.js";

/** The cluster's stub domains, as server blocks of a Corefile. One that its cloud's ranges now forbid is left out. */
export function stubDomainBlocks({ spec }: Cluster, cloudRanges: string[]): string {
  const around = { ...spec.network, cloudRanges };
  const allowed = spec.dns?.stubDomains?.filter((domain) => !stubDomainFlaw(domain, around)) ?? [];
  return allowed.map(serverBlock).join("");
}

function serverBlock({ zone, servers }: StubDomain): string {
  return `${zone}:53 {
    errors
    prometheus :9153
    forward . ${servers.join(" ")} {
        max_concurrent 1000
    }
    cache 30
    loadbalance
}
`;
}

/** Whether the cluster has stub domains that the present edition would serve, and the one that it has would not. */
export function needsEditionForStubDomains({ spec }: Cluster, kept: Edition, present: Edition): boolean {
  const servesThem = ({ manifests = "" }: Edition): boolean => manifests.includes("cluster.stubDomains");
  return Boolean(spec.dns?.stubDomains?.length) && servesThem(present) && !servesThem(kept);
}
