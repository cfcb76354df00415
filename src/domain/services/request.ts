// What a Service asks of a load balancer, and whether it can have it.
import { createHash } from "node:crypto";
import { type Cluster, clusterId } from "../../api/cluster.js";
import { hostedNamespace } from "../../api/hosting.js";
import { apiForAnnotation, everybody, type LoadBalancer, maxListeners, maxSources } from "../../api/load-balancer.js";
import { group, partName } from "../../api/names.js";
import type { Service } from "../../kube/objects/kinds.js";
import { namespacedName } from "../../kube/objects/objects.js";
import { kubeProxyHealthPort } from "../security-groups.js";
import { foreignFirewall, isInternal } from "./annotations.js";

export const loadBalancerClass = `${group}/provider`;
const sourceRangesAnnotation = "service.beta.kubernetes.io/load-balancer-source-ranges";

/** A Service of another class is left to whatever serves that class. */
export function isOurs({ spec }: Service): boolean {
  return spec?.type === "LoadBalancer" && (spec.loadBalancerClass ?? loadBalancerClass) === loadBalancerClass;
}

/** The ID of every load balancer of one of the cluster's Services starts with this. */
export function idPrefix(cluster: Cluster): string {
  return partName(clusterId(cluster), "svc-");
}

/**
 * It follows from the Service's name, so a manager that has lost the resource finds the same load balancer again.
 * An address cannot move between networks, so an internal one is another load balancer.
 */
export function balancerId(cluster: Cluster, service: Service): string {
  const key = `${namespacedName(service.metadata)}${isInternal(service) ? " internal" : ""}`;
  return idPrefix(cluster) + createHash("sha256").update(key).digest("hex").slice(0, 12);
}

/** Why no load balancer can do what the Service asks, and the way out. */
export function whyUnsupported(service: Service): string | undefined {
  const { ports = [], loadBalancerIP, sessionAffinity } = service.spec ?? {};
  const other = ports.find(({ protocol = "TCP" }) => protocol !== "TCP");
  if (other) return `port ${other.port} is ${other.protocol}, and load balancers carry only TCP. Remove that port.`;
  const closed = ports.find(({ nodePort }) => !nodePort);
  if (closed) return `port ${closed.port} has no node port to be called at. Leave allocateLoadBalancerNodePorts out.`;
  if (ports.length > maxListeners) return `it has ${ports.length} ports, and a load balancer ${maxListeners} at most.`;
  const { length } = sourceRanges(service) ?? [];
  if (length > maxSources) return `it has ${length} source ranges, and a load balancer ${maxSources} at most.`;
  const firewall = foreignFirewall(service);
  if (firewall) return `the annotation ${firewall} is not enforced here. Use loadBalancerSourceRanges in its place.`;
  if (loadBalancerIP) return "the provider chooses the address. Leave loadBalancerIP out.";
  if (sessionAffinity === "ClientIP") return "nodes do not see clients' addresses. Leave sessionAffinity out.";
  return undefined;
}

/** As much of what it asks as can be done. What is cut off only ever closes the load balancer further. */
export function wantedSpec(cluster: Cluster, service: Service): LoadBalancer["spec"] {
  const { ports = [], healthCheckNodePort } = service.spec ?? {};
  const { namespace = "default", name } = service.metadata;
  const listeners = ports.flatMap(({ protocol = "TCP", port, nodePort }) =>
    protocol === "TCP" && nodePort ? { port, memberPort: nodePort, proxyProtocol: false } : [],
  );
  return {
    id: balancerId(cluster, service),
    cluster: cluster.metadata.name,
    role: "worker",
    // Kubernetes gives a Service this port exactly when its externalTrafficPolicy is Local.
    service: { namespace, name, onlyLocalPods: Boolean(healthCheckNodePort) },
    network: isInternal(service) ? "back" : "front",
    hostnames: [],
    listeners: listeners.slice(0, maxListeners),
    ...allowedCallers(cluster, service),
    healthCheck: { protocol: "http", port: healthCheckNodePort || kubeProxyHealthPort, path: "/healthz" },
    // A node whose kube-proxy restarts, or whose pod is ending, fails its check and still finishes its connections.
    closeUnhealthy: false,
  };
}

function allowedCallers(
  cluster: Cluster,
  service: Service,
): Pick<LoadBalancer["spec"], "allowedSources" | "allowedMachines"> {
  if (foreignFirewall(service)) return { allowedSources: [] };
  const ranges = sourceRanges(service)?.slice(0, maxSources);
  // All tenants' machines share the back network, so being on it is not enough.
  if (!ranges && isInternal(service))
    return { allowedSources: [], allowedMachines: { namespace: cluster.metadata.namespace ?? "default" } };
  const [, namespace, name] = /^(.+)\/(.+)$/.exec(service.metadata.annotations?.[apiForAnnotation] ?? "") ?? [];
  const isHostedApi = namespace && service.metadata.namespace?.startsWith(hostedNamespace(""));
  return {
    allowedSources: ranges ?? [everybody],
    ...(isHostedApi && { allowedMachines: { namespace, cluster: name } }),
  };
}

/** The API server has checked these. No client comes from an IPv6 range, since the address is IPv4. */
function sourceRanges({ metadata, spec }: Service): string[] | undefined {
  const annotated = metadata.annotations?.[sourceRangesAnnotation]?.split(",") ?? [];
  const written = spec?.loadBalancerSourceRanges?.length ? spec.loadBalancerSourceRanges : annotated;
  const ranges = written.map((range) => range.trim()).filter(Boolean);
  return ranges.length > 0 ? [...new Set(ranges.filter((range) => !range.includes(":")).map(masked))] : undefined;
}

/** Clouds list 10.1.2.3/8 as 10.0.0.0/8, which would look like a change to undo for ever. */
function masked(range: string): string {
  const [address = "", length] = range.split("/");
  const parts = address.split(".").map((part, index) => {
    const kept = Math.min(Math.max(Number(length) - 8 * index, 0), 8);
    return Number(part) & (0xff00 >> kept);
  });
  return `${parts.join(".")}/${Number(length)}`;
}
