// A host cluster on real machines, and clusters whose control planes are pods on it.
import { hostedNamespace } from "../../src/api/hosting.js";
import { ConfigMaps, Pods } from "../../src/kube/objects/kinds.js";
import { createCluster, run, type TestCluster } from "./e2e.js";

/** A cluster with so many large workers, which hosts control planes of these versions. */
export async function createHost(name: string, replicas: number, versions: string[]) {
  const workers = [{ name: "main", replicas, flavor: "large" }];
  const host = await createCluster(name, { storage: { onDelete: "delete" }, workers });
  await run("host", name, "--version", versions.join());
  return host;
}

/** A hosted cluster with one worker, and so many etcd pods, API servers and ingress machines. */
export const createHosted = (name: string, { etcd = 1, api = 1, ingress = 0 } = {}) =>
  createCluster(name, {
    controlPlane: { mode: "hosted", replicas: api },
    etcd: { replicas: etcd, quotaMiB: 128 },
    ingress: { replicas: ingress },
    workers: [{ name: "main" }],
  });

export const namespaceOnHost = async (cluster: TestCluster) => hostedNamespace((await cluster.get()).status.id);

export const podsOn = async (host: TestCluster, cluster: TestCluster) =>
  host.client.list(Pods, { namespace: await namespaceOnHost(cluster) });

/** A note is an empty ConfigMap, which shows what a cluster's etcd has kept. */
export const writeNote = ({ client }: TestCluster, name: string) =>
  client.create(ConfigMaps, { metadata: { namespace: "default", name } });

export const hasNote = async ({ client }: TestCluster, name: string) =>
  Boolean(await client.get(ConfigMaps, { namespace: "default", name }));
