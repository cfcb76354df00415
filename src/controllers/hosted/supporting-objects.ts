// What a hosted control plane has on its host besides pods.
import type { Cluster } from "../../api/cluster.js";
import { apiForAnnotation } from "../../api/load-balancer.js";
import { ports } from "../../bootstrap/ports.js";
import { type KubeObject, namespacedName } from "../../kube/objects/objects.js";
import { etcdPodNames, namespaceOnHost } from "./plan.js";

export type Manifest = KubeObject & Record<string, unknown>;

export const foundingRecord = { name: "etcd", key: "mayFound" };

/** etcd's `--initial-cluster-state`, which only a member with no data reads. */
export const stateRecord = { name: foundingRecord.name, key: "state" };

export function podSelector(part: "etcd" | "api"): Record<string, string> {
  return { "app.kubernetes.io/name": part };
}

export function supportingObjects(cluster: Cluster): Manifest[] {
  const { metadata, status } = cluster;
  const service = (name: string, open: (keyof typeof ports)[], spec: object): Manifest => ({
    ...{ apiVersion: "v1", kind: "Service", metadata: { name } },
    spec: { ports: open.map((one) => ({ name: one.toLowerCase(), port: ports[one] })), ...spec },
  });
  const budget = (name: "etcd" | "api"): Manifest => ({
    ...{ apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata: { name } },
    spec: {
      selector: { matchLabels: podSelector(name) },
      maxUnavailable: 1,
      unhealthyPodEvictionPolicy: "AlwaysAllow",
    },
  });
  const labels = {
    // The host's own members are kept out of it.
    "sendan.dev/system": "true",
    "pod-security.kubernetes.io/enforce": "restricted",
  };
  const annotations = { "sendan.dev/hosts": `${metadata.namespace}/${metadata.name}` };
  const sourceRanges = cluster.spec.api?.sourceRanges;
  const mayFound = !status?.founded && !status?.restore;
  return [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespaceOnHost(cluster), labels, annotations } },
    {
      ...service("api", ["api", "tunnel"], {
        type: "LoadBalancer",
        selector: podSelector("api"),
        loadBalancerSourceRanges: sourceRanges,
      }),
      metadata: { name: "api", ...(sourceRanges && { annotations: { [apiForAnnotation]: namespacedName(metadata) } }) },
    },
    ...etcdPodNames(cluster).map((pod) =>
      service(pod, ["etcdClients", "etcdPeers"], {
        selector: { "statefulset.kubernetes.io/pod-name": pod },
        publishNotReadyAddresses: true,
      }),
    ),
    isolation(),
    budget("etcd"),
    budget("api"),
    {
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: foundingRecord.name },
      data: { [foundingRecord.key]: String(mayFound), [stateRecord.key]: mayFound ? "new" : "existing" },
    },
  ];
}

/** Its pods reach each other and the host's DNS. Others reach only the API and the tunnel, which ask who they are. */
function isolation(): Manifest {
  const own = [{ podSelector: {} }];
  const dns = {
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "kube-system" } },
    podSelector: { matchLabels: { "k8s-app": "kube-dns" } },
  };
  return {
    ...{ apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata: { name: "isolation" } },
    spec: {
      podSelector: {},
      policyTypes: ["Ingress", "Egress"],
      ingress: [{ from: own }, { ports: [{ port: ports.api }, { port: ports.tunnel }] }],
      egress: [{ to: own }, { to: [dns] }],
    },
  };
}
