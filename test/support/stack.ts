// What teams install in their clusters. Each has the roles and mounts of its upstream chart.
import { join } from "node:path";
import { build } from "esbuild";
import { condaPackage } from "../../src/host/programs.js";
import { toolsLayer } from "../../src/images/addons.js";
import { newestPackagesDate } from "../../src/images/debian.js";
import { cachedArchive, containerImage, layerOfFiles } from "../../src/images/oci.js";
import { rbac } from "../../src/kube/objects/rbac.js";
import { testImage } from "./images.js";

export const stackImages = {
  traefik: "sendan.test/test/traefik:latest",
  prometheus: "sendan.test/test/prometheus:latest",
  operator: "sendan.test/test/operator:latest",
};

/** An archive of `stackImages`. Debian builds Prometheus without Kubernetes' discovery, so that is conda-forge's too. */
export async function buildStackImages(): Promise<string> {
  const tools = await toolsLayer({ packagesDate: await newestPackagesDate(), progress: console.error });
  const image = async (name: string, file, Entrypoint = [`/${name}`]) =>
    containerImage(stackImages[name], [tools, await layerOfFiles(name, { [`/${name}`]: file })], { Entrypoint });
  const packaged = async (name: string, version: string) =>
    image(name, { program: join(await condaPackage(name, version), name) });
  const entryPoints = [join(import.meta.dirname, "operator/main.ts")];
  const { outputFiles } = await build({ entryPoints, bundle: true, platform: "node", target: "node20", write: false });
  return cachedArchive("stack", [
    await packaged("traefik", "3.7.1"),
    await packaged("prometheus", "2.34.0"),
    await image("operator", outputFiles[0].text, ["node", "/operator"]),
  ]);
}

export const object = (apiVersion: string, kind: string, metadata: object, rest = {}) => ({
  apiVersion,
  kind,
  metadata,
  ...rest,
});

export const reading = ["get", "list", "watch"];
export const rule = (group: string, resources: string[], verbs: string[]) => ({ apiGroups: [group], resources, verbs });

/** Gives a role to an account: a Role if `metadata` has a namespace, and else a ClusterRole. */
export function binding(metadata, role: string, account: object) {
  const kind = metadata.namespace ? "Role" : "ClusterRole";
  return object(`${rbac}/v1`, `${kind}Binding`, metadata, {
    roleRef: { apiGroup: rbac, kind, name: role },
    subjects: [{ kind: "ServiceAccount", ...account }],
  });
}

/** A namespace, and an account in it that has these rules everywhere. All have the one name. */
export function accountWith(name: string, rules: object[]) {
  const account = { namespace: name, name };
  return [
    object("v1", "Namespace", { name }),
    object("v1", "ServiceAccount", account),
    object(`${rbac}/v1`, "ClusterRole", { name }, { rules }),
    binding({ name }, name, account),
  ];
}

export const idle = { image: testImage, command: ["catatonit", "-P"] };

export const podSpec = (container: object, more = {}) => ({
  containers: [{ name: "main", imagePullPolicy: "IfNotPresent", ...container }],
  ...more,
});

export function deployment(metadata, container: object, more = {}) {
  const labels = { app: metadata.name };
  const template = { metadata: { labels }, spec: podSpec(container, more) };
  return object("apps/v1", "Deployment", metadata, { spec: { selector: { matchLabels: labels }, template } });
}

/** Traefik behind a load balancer of its own, for the IngressClass `traefik`. */
export function traefikManifests() {
  const name = "traefik";
  const metadata = { namespace: name, name };
  const container = {
    image: stackImages.traefik,
    args: [
      ...["--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--log.level=INFO"],
      ...["--entryPoints.websecure.address=:8443", "--entryPoints.websecure.http.tls=true"],
      "--providers.kubernetesIngress.ingressClass=traefik",
      `--providers.kubernetesIngress.ingressEndpoint.publishedService=${name}/${name}`,
    ],
    securityContext: { runAsUser: 65532, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
  };
  const service = { type: "LoadBalancer", selector: { app: name }, ports: [{ port: 443, targetPort: 8443 }] };
  return [
    ...accountWith(name, [
      rule("", ["configmaps", "nodes", "secrets", "services"], reading),
      rule("", ["namespaces"], ["list", "watch"]),
      rule("", ["pods"], ["get"]),
      rule("discovery.k8s.io", ["endpointslices"], ["list", "watch"]),
      ...["extensions", "networking.k8s.io"].flatMap((group) => [
        rule(group, ["ingressclasses", "ingresses"], reading),
        rule(group, ["ingresses/status"], ["update"]),
      ]),
    ]),
    object("networking.k8s.io/v1", "IngressClass", { name }, { spec: { controller: "traefik.io/ingress-controller" } }),
    object("v1", "Service", metadata, { spec: service }),
    deployment(metadata, container, { serviceAccountName: name }),
  ];
}

/** Prometheus, with the jobs `kubelets` and `pods`. The second finds ports named `metrics` in every namespace. */
export function prometheusManifests() {
  const name = "prometheus";
  const metadata = { namespace: name, name };
  const account = "/var/run/secrets/kubernetes.io/serviceaccount";
  const kubelets = {
    job_name: "kubelets",
    kubernetes_sd_configs: [{ role: "node" }],
    scheme: "https",
    tls_config: { ca_file: `${account}/ca.crt` },
    authorization: { credentials_file: `${account}/token` },
  };
  const pods = {
    job_name: "pods",
    kubernetes_sd_configs: [{ role: "pod" }],
    relabel_configs: [
      { action: "keep", source_labels: ["__meta_kubernetes_pod_container_port_name"], regex: "metrics" },
      { source_labels: ["__meta_kubernetes_namespace"], target_label: "namespace" },
    ],
  };
  const settings = { global: { scrape_interval: "10s" }, scrape_configs: [kubelets, pods] };
  const container = {
    image: stackImages.prometheus,
    args: ["--config.file=/config/settings", "--storage.tsdb.path=/data"],
    ports: [{ name: "metrics", containerPort: 9090 }],
    securityContext: { runAsUser: 65534 },
    volumeMounts: ["config", "data"].map((name) => ({ name, mountPath: `/${name}` })),
  };
  const volumes = [
    { name: "config", configMap: { name } },
    { name: "data", emptyDir: {} },
  ];
  return [
    ...accountWith(name, [
      rule("", ["endpoints", "nodes", "nodes/metrics", "pods", "services"], reading),
      rule("discovery.k8s.io", ["endpointslices"], reading),
      rule("networking.k8s.io", ["ingresses"], reading),
      { nonResourceURLs: ["/metrics", "/metrics/cadvisor"], verbs: ["get"] },
    ]),
    object("v1", "ConfigMap", metadata, { data: { settings: JSON.stringify(settings) } }),
    deployment(metadata, container, { serviceAccountName: name, volumes }),
  ];
}

/** A DaemonSet with Fluent Bit's mounts, and no program. */
export function collectorManifests() {
  const name = "collector";
  const mounts = [
    { name: "logs", path: "/var/log" },
    { name: "docker", path: "/var/lib/docker/containers", readOnly: true },
    { name: "machine", path: "/etc/machine-id", readOnly: true, type: "File" },
  ];
  const volumeMounts = mounts.map(({ name, path, readOnly }) => ({ name, mountPath: path, readOnly }));
  const volumes = mounts.map(({ name, path, type }) => ({ name, hostPath: { path, type } }));
  const pod = { serviceAccountName: name, volumes };
  return [
    ...accountWith(name, [rule("", ["namespaces", "pods"], reading)]),
    { ...deployment({ namespace: name, name }, { ...idle, volumeMounts }, pod), kind: "DaemonSet" },
  ];
}
