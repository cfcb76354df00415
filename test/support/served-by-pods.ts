// A cloud and a store as pods behind load balancers, which a manager on this host and one in a cluster both reach.
import { randomUUID } from "node:crypto";
import { toolsLayer } from "../../src/images/addons.js";
import { newestPackagesDate } from "../../src/images/debian.js";
import { cachedArchive, containerImage, layerOfFiles } from "../../src/images/oci.js";
import { Services } from "../../src/kube/objects/kinds.js";
import { connectCloud } from "../../src/providers/remote/client.js";
import { eventually, run, type TestCluster } from "./e2e.js";
import { makeBucket, s3Program, s3Server } from "./s3.js";

const [port, folder] = [7000, "/tmp"];

/** Runs a server that has `folder` to write in, with these files in it. Resolves to its URL. */
async function serve(host: TestCluster, name: string, program: object, files: Record<string, string>) {
  const metadata = { name, namespace: "default", labels: { app: name } };
  const mounts = Object.keys(files).map((file) => ({ name: "files", mountPath: `${folder}/${file}`, subPath: file }));
  const container = { name, ...program, volumeMounts: [{ name: "state", mountPath: folder }, ...mounts] };
  const volumes = [
    { name: "state", emptyDir: {} },
    { name: "files", secret: { secretName: name } },
  ];
  const service = { type: "LoadBalancer", selector: metadata.labels, ports: [{ port }] };
  await host.apply(
    { apiVersion: "v1", kind: "Secret", metadata, stringData: files },
    { apiVersion: "v1", kind: "Pod", metadata, spec: { containers: [container], volumes } },
    { apiVersion: "v1", kind: "Service", metadata, spec: service },
  );
  const address = async () => (await host.client.get(Services, metadata)).status.loadBalancer.ingress[0].ip;
  return `http://${await eventually(`the address of ${name}`, address)}:${port}`;
}

/** `image` is the manager's. */
export async function startSimPod(host: TestCluster, image: string) {
  const token = randomUUID();
  const files = { "endpoint.json": JSON.stringify({ version: 1, url: `http://0.0.0.0:${port}`, token }) };
  const url = await serve(host, "sim", { image, command: ["node", "/sendan/sim.mjs", "--folder", folder] }, files);
  const cloud = connectCloud({ url, token }, { timeoutMs: 5000 });
  await eventually("the simulated cloud", () => cloud.describe());
  return { endpoint: { url, token }, cloud };
}

export async function startS3Pod(host: TestCluster) {
  const image = "sendan.test/test/s3:latest";
  const layers = [
    await toolsLayer({ packagesDate: await newestPackagesDate(), progress: console.error }),
    await layerOfFiles("s3", { "/weed": { program: await s3Program() } }),
  ];
  await run("image", "load", await cachedArchive("s3", [containerImage(image, layers, {})]), "--cluster", host.name);
  const { args, env, files, secret } = s3Server(folder, port, "0.0.0.0");
  const variables = Object.entries(env).map(([name, value]) => ({ name, value }));
  return makeBucket(await serve(host, "s3", { image, command: ["/weed", ...args], env: variables }, files), secret);
}
