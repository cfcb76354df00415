// The shared manager of the end-to-end tests, used as people use it: through `sendan` and stock kubectl.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { Machines } from "../../src/api/machine.js";
import { partsOf } from "../../src/api/names.js";
import { homeFolder } from "../../src/host/paths.js";
import { kubernetesPrograms } from "../../src/host/programs.js";
import { Client } from "../../src/kube/client.js";
import { verdictOf } from "../../src/kube/conditions.js";
import { Events } from "../../src/kube/kinds.js";
import { loadKubeconfig } from "../../src/kube/kubeconfig.js";
import { cloudFolder, managerConnection } from "../../src/manager/embedded/index.js";
import { connectCloud } from "../../src/providers/remote/client.js";
import { readEndpoint } from "../../src/providers/remote/endpoint.js";
import { waitFor } from "../../src/time.js";
import { sendan } from "./cli.js";
import { conditionProblems } from "./conditions.js";
import { buildTestImage } from "./images.js";

export const manager = new Client(managerConnection());
export const cloud = connectCloud(readEndpoint(cloudFolder()));
export const kubectlProgram = join(await kubernetesPrograms("1.33.4"), "kubectl");

/** Runs `sendan`, which must succeed, and answers with its standard output. */
export async function run(...args: string[]) {
  const { exitCode, stdout, stderr } = await sendan(args);
  if (exitCode !== 0) throw new Error(`sendan ${args.join(" ")} ended with ${exitCode}:\n${stderr.slice(-3000)}`);
  return stdout;
}

export const eventually = (what: string, probe, timeoutMs = 5 * 60_000) =>
  waitFor(what, probe, { timeoutMs, intervalMs: 250 });

export const manifestOf = (name: string, spec: object) =>
  JSON.stringify({
    apiVersion: "sendan.dev/v1",
    kind: "Cluster",
    metadata: { name },
    spec: { version: "1.33.4", ...spec },
  });

/** Stock kubectl, with the kubeconfig that `sendan kubeconfig` prints for these arguments. */
export async function kubectlFor(...args: string[]) {
  const kubeconfig = join(homeFolder(), "run", `${args.join("")}.kubeconfig`);
  await writeFile(kubeconfig, await run("kubeconfig", ...args), { mode: 0o600 });
  const env = { KUBECONFIG: kubeconfig, KUBECACHEDIR: join(homeFolder(), "run", "kubectl") };
  const kubectl = (words: string[], options = {}) => execa(kubectlProgram, words, { env, ...options });
  return { kubeconfig, kubectl };
}

export async function createCluster(name: string, spec: object, { withImage = true } = {}) {
  const { exitCode, stderr } = await sendan(["apply", "-f", "-", "--wait"], { input: manifestOf(name, spec) });
  expect(exitCode, stderr).toBe(0);
  if (withImage) await run("image", "load", await buildTestImage(), "--cluster", name);
  return openCluster(name);
}

export type TestCluster = Awaited<ReturnType<typeof openCluster>>;

export async function openCluster(name: string) {
  const ref = { namespace: "default", name };
  const { kubeconfig, kubectl } = await kubectlFor(name, "--admin");
  const client = new Client(loadKubeconfig({ path: kubeconfig }).connection);
  const get = () => manager.get(Clusters, ref);
  const machines = async (role?: string) =>
    (await manager.list(Machines, partsOf(ref))).filter(({ spec }) => !role || spec.role === role);
  const names = async (role?: string) => (await machines(role)).map(({ metadata }) => metadata.name);

  /** Waits until the cluster is Ready, and none of these machines is left. The condition rules hold all the while. */
  async function settled(without: string[] = [], timeoutMs = 8 * 60_000) {
    const broken = new Set<string>();
    const isSettled = async () => {
      const all = await machines();
      const cluster = await get();
      for (const problem of [cluster, ...all].flatMap((object) => conditionProblems(object))) broken.add(problem);
      const { state, message } = verdictOf(cluster);
      if (state !== "ready") throw new Error(message);
      return all.every(({ metadata, status }) => status?.health === "healthy" && !without.includes(metadata.name));
    };
    await eventually(`${name} to settle`, isSettled, timeoutMs);
    expect([...broken]).toEqual([]);
  }

  return {
    name,
    kubeconfig,
    kubectl,
    client,
    get,
    machines,
    names,
    settled,
    endpoints: (await get()).status.endpoints,
    change: (spec: object) => manager.patch(Clusters, ref, { spec }),
    /** Applies objects inside the cluster. */
    apply: (...items: object[]) =>
      kubectl(["apply", "-f", "-"], { input: JSON.stringify({ apiVersion: "v1", kind: "List", items }) }),
    /** The cluster's events in order, each as `object Reason`. */
    async events() {
      const all = await manager.list(Events, { namespace: ref.namespace });
      const own = all.filter(({ involvedObject }) => `${involvedObject.name}-`.startsWith(`${name}-`));
      return own
        .sort((a, b) => a.eventTime.localeCompare(b.eventTime))
        .map((event) => `${event.involvedObject.name} ${event.reason}`);
    },
    async remove() {
      await client.close();
      if (await get()) await run("delete", name, "--yes", "--wait");
    },
  };
}

/** Checks that these entries are in the list, in this order. */
export function expectInOrder(list: string[], expected: string[]) {
  expect([...new Set(list.filter((entry) => expected.includes(entry)))]).toEqual(expected);
}

/** Runs a program as root on a machine. */
export const onMachine = (name: string, ...argv: string[]) => run("machine", "exec", name, "--", ...argv);

/** etcdctl on one of a cluster's etcd machines. */
export const etcdctl = (machine: string, ...args: string[]) =>
  onMachine(
    machine,
    "etcdctl",
    "--endpoints=https://127.0.0.1:2379",
    "--cacert=/etc/etcd/ca.crt",
    "--cert=/etc/etcd/member.crt",
    "--key=/etc/etcd/member.key",
    ...args,
  );
