import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Client as HttpClient } from "undici";
import { createAuthority, issue } from "../../src/bootstrap/pki.js";
import { ConfigMaps } from "../../src/kube/objects/kinds.js";
import { eventually, type TestCluster } from "./e2e.js";
import { testImage } from "./images.js";

const day = 86_400_000;

/** Deploys test/support/app as `web`, with what docs/networking.md says that an application needs, and nothing more. */
export async function deployApplication(
  cluster: TestCluster,
  replicas: number,
  resources = { requests: { cpu: "200m" } },
) {
  const [host, grpcHost] = ["web", "grpc"].map((name) => `${name}.${cluster.endpoints.ingress.hostname}`);
  const authority = await createAuthority("application", day);
  const hosts = [host, grpcHost, "web.default.svc"];
  const { cert, key } = await issue(authority, { commonName: "web", hosts, usages: ["server"], lifetimeMs: day });
  const metadata = { name: "web" };
  const labels = { app: "web" };
  const server = readFileSync(join(import.meta.dirname, "app/server.cjs"), "utf8");
  const route = (name: string, port: string) => ({
    host: name,
    http: { paths: [{ path: "/", pathType: "Prefix", backend: { service: { name: "web", port: { name: port } } } }] },
  });
  const pod = {
    containers: [
      {
        name: "web",
        image: testImage,
        imagePullPolicy: "IfNotPresent",
        command: ["node", "/app/server.cjs"],
        env: [{ name: "NODE", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } }],
        resources,
        volumeMounts: [{ name: "app", mountPath: "/app" }],
        readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 2, timeoutSeconds: 5 },
        lifecycle: { preStop: { sleep: { seconds: 5 } } },
      },
    ],
    volumes: [{ name: "app", projected: { sources: [{ configMap: metadata }, { secret: metadata }] } }],
    topologySpreadConstraints: [
      {
        maxSkew: 1,
        topologyKey: "kubernetes.io/hostname",
        whenUnsatisfiable: "ScheduleAnyway",
        labelSelector: { matchLabels: labels },
      },
    ],
  };
  const ports = [
    { name: "http", port: 80, targetPort: 8080 },
    { name: "grpc", port: 81, targetPort: 8081, appProtocol: "kubernetes.io/h2c" },
    { name: "webhook", port: 443, targetPort: 8443 },
  ];
  await cluster.apply(
    { apiVersion: "v1", kind: "ConfigMap", metadata, data: { "server.cjs": server } },
    {
      apiVersion: "v1",
      kind: "Secret",
      metadata,
      type: "kubernetes.io/tls",
      stringData: { "tls.crt": cert, "tls.key": key },
    },
    { apiVersion: "v1", kind: "Service", metadata, spec: { selector: labels, ports } },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
    },
    {
      apiVersion: "policy/v1",
      kind: "PodDisruptionBudget",
      metadata,
      spec: { maxUnavailable: 1, selector: { matchLabels: labels } },
    },
    {
      apiVersion: "networking.k8s.io/v1",
      kind: "Ingress",
      metadata,
      spec: {
        tls: [{ hosts: [host, grpcHost], secretName: "web" }],
        rules: [route(host, "http"), route(grpcHost, "grpc")],
      },
    },
  );
  await cluster.kubectl(["rollout", "status", "deployment/web", "--timeout=5m"]);

  const application = { host, grpcHost, ca: authority.cert, address: cluster.endpoints.ingress.address };
  await eventually("the application to be served", () => visit(application));
  return application;
}

export type Application = Awaited<ReturnType<typeof deployApplication>>;

/** Makes the application an admission webhook for a moment, and returns how the API server then refuses an object. */
export async function webhookRefusal(cluster: TestCluster, { ca }: Application): Promise<string> {
  const kind = "ValidatingWebhookConfiguration";
  const labels = { checked: "yes" };
  const webhook = {
    name: "web.sendan.test",
    clientConfig: { service: { name: "web", namespace: "default" }, caBundle: btoa(ca) },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["configmaps"], operations: ["CREATE"] }],
    objectSelector: { matchLabels: labels },
    sideEffects: "None",
    admissionReviewVersions: ["v1"],
  };
  await cluster.apply({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind,
    metadata: { name: "web" },
    webhooks: [webhook],
  });
  const object = { metadata: { name: "checked", namespace: "default", labels } };
  const refusal = await eventually("a refusal", () =>
    cluster.client.create(ConfigMaps, object, { dryRun: true }).then(() => "", String),
  );
  await cluster.kubectl(["delete", kind, "web"]);
  return refusal;
}

/** One request through the ingress load balancer, on a connection of its own. Over TLS, the certificate is verified. */
export async function visit({ address, host, ca }: Application, { path = "/", tls = false, headers = {} } = {}) {
  const connection = new HttpClient(`${tls ? "https" : "http"}://${address}`, { connect: { ca, servername: host } });
  try {
    const signal = AbortSignal.timeout(15_000);
    const { statusCode, body } = await connection.request({
      method: "GET",
      path,
      headers: { host, ...headers },
      signal,
    });
    if (statusCode !== 200) throw new Error(`${host} answered ${statusCode}`);
    return await body.json();
  } finally {
    await connection.destroy();
  }
}
