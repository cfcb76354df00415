// Manifests of test/support/app/eater.cjs, and a folder from which to right-size them.
import { readFileSync } from "node:fs";
import { chmod, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { stringify } from "yaml";
import { packageRoot } from "../../src/host/paths.js";
import { Pods } from "../../src/kube/objects/kinds.js";
import { isActive, isReady } from "../../src/rightsize/live/pods.js";
import { eventually } from "./e2e.js";
import { testImage } from "./images.js";

const program = readFileSync(join(packageRoot, "test/support/app/eater.cjs"), "utf8");

/** `env` holds the program's settings, `pod` adds to the pod's spec, and `container` to the container. */
export function eaterPod(name, { env, resources, pod, container }) {
  const variables = [
    ...Object.entries(env).map(([name, value]) => ({ name, value: String(value) })),
    { name: "LIMIT", valueFrom: { resourceFieldRef: { resource: "limits.memory", divisor: "1Mi" } } },
  ];
  const app = {
    name: "app",
    image: testImage,
    imagePullPolicy: "IfNotPresent",
    command: ["node", "-e", program],
    env: variables,
    ports: [{ name: "web", containerPort: 8080 }],
    readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 10 },
    resources,
    ...container,
  };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, labels: { app: name } },
    spec: { containers: [app], ...pod },
  };
}

/** A workload and its Service. */
export function eater(name, { kind = "Deployment", replicas = 1, ...settings }) {
  const pod = eaterPod(name, settings);
  const { labels } = pod.metadata;
  const spec = { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod.spec } };
  return [
    kind === "Pod" ? pod : { apiVersion: "apps/v1", kind, metadata: { name }, spec },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name },
      spec: { selector: labels, ports: [{ port: 80, targetPort: "web" }] },
    },
  ];
}

/** It may read the checkout, wherever that is, and has no other privilege. */
const asNobody = ["--reuid=65534", "--regid=65534", "--clear-groups"].concat(
  ["inh", "ambient"].map((set) => `--${set}-caps=+dac_read_search`),
);

/** A folder with the objects in `app.yaml`. Commands run in it as a user who is not root, and who has no manager. */
export async function project(cluster, objects, onTestFinished) {
  const cwd = await mkdtemp(join(tmpdir(), "rightsize-"));
  const namespace = cwd.slice(-6).toLowerCase().padStart(10, "test");
  const manifest = objects.map((object) => stringify(object, { aliasDuplicateObjects: false })).join("---\n");
  await chmod(cwd, 0o777);
  await writeFile(join(cwd, "app.yaml"), manifest);
  await chmod(join(cwd, "app.yaml"), 0o666);
  await writeFile(join(cwd, "kubeconfig"), await readFile(cluster.kubeconfig));
  const kubectl = (...words) => cluster.kubectl(["-n", namespace, ...words], { cwd });
  onTestFinished(async () => {
    await kubectl("delete", "namespace", namespace, "--ignore-not-found");
    await rm(cwd, { recursive: true });
  });

  const env = { HOME: cwd, KUBECONFIG: "kubeconfig", SENDAN_HOME: undefined, PATH: `${cwd}:${process.env.PATH}` };
  const options = { cwd, env, reject: false };
  const start = (...words) =>
    execa(
      "setpriv",
      [...asNobody, process.execPath, join(packageRoot, "bin/sendan.js"), "rightsize", ...words],
      options,
    );
  const pods = async (app) => (await cluster.client.list(Pods, { namespace, labels: app && { app } })).filter(isActive);
  return {
    namespace,
    manifest,
    cwd,
    start,
    kubectl,
    pods,
    read: (name = "app.yaml") => readFile(join(cwd, name), "utf8"),
    /** Runs `sendan rightsize` with `-o json`. */
    async rightsize(line) {
      const { exitCode, stdout, stderr } = await start(...line.split(" "), "-o", "json");
      if (!stdout) throw new Error(stderr);
      return { exitCode, stderr, ...JSON.parse(stdout) };
    },
    async deploy() {
      await kubectl("create", "namespace", namespace);
      // Only a system namespace's pods may run on ingress and control-plane nodes.
      if (manifest.includes("tolerations")) await kubectl("label", "namespace", namespace, "sendan.dev/system=true");
      await eventually("the default account", () => kubectl("get", "serviceaccount", "default"));
      await kubectl("apply", "-f", "app.yaml");
    },
    ready: (count) => eventually(`${count} ready pods`, async () => (await pods()).filter(isReady).length >= count),
  };
}
