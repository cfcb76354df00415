// The simulated cloud as a pod behind a load balancer, which a manager on this host and one in a cluster both reach.
import { randomUUID } from "node:crypto";
import { Services } from "../../src/kube/objects/kinds.js";
import { connectCloud } from "../../src/providers/remote/client.js";
import { eventually, type TestCluster } from "./e2e.js";

export async function startSimPod(host: TestCluster, namespace: string, image: string) {
  const token = randomUUID();
  const metadata = { name: "sim", namespace, labels: { app: "sim" } };
  const stringData = { "endpoint.json": JSON.stringify({ version: 1, url: "http://0.0.0.0:7000", token }) };
  const container = {
    name: "sim",
    image,
    command: ["node", "/sendan/sim.mjs", "--folder", "/state"],
    volumeMounts: [
      { name: "state", mountPath: "/state" },
      { name: "endpoint", mountPath: "/state/endpoint.json", subPath: "endpoint.json" },
    ],
  };
  const volumes = [
    { name: "state", emptyDir: {} },
    { name: "endpoint", secret: { secretName: "sim" } },
  ];
  await host.apply(
    { apiVersion: "v1", kind: "Secret", metadata, stringData },
    { apiVersion: "v1", kind: "Pod", metadata, spec: { containers: [container], volumes } },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata,
      spec: { type: "LoadBalancer", selector: metadata.labels, ports: [{ port: 7000 }] },
    },
  );
  return eventually("the simulated cloud", async () => {
    const [{ ip }] = (await host.client.get(Services, metadata)).status.loadBalancer.ingress;
    const endpoint = { url: `http://${ip}:7000`, token };
    const cloud = connectCloud(endpoint, { timeoutMs: 5000 });
    await cloud.describe();
    return { endpoint, cloud };
  });
}
