// A real manager with real machines, used as people use it: through `sendan` and stock kubectl.
import { mkdtemp, readdir, rmdir, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { Machines } from "../../src/api/machine.js";
import { clusterSelector } from "../../src/api/names.js";
import { cacheFolder, homeFolder } from "../../src/host/paths.js";
import { kubernetesPrograms } from "../../src/host/programs.js";
import { Client } from "../../src/kube/client/client.js";
import { loadKubeconfig } from "../../src/kube/client/kubeconfig.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { Events } from "../../src/kube/objects/kinds.js";
import { cloudFolder, managerConnection } from "../../src/manager/embedded/index.js";
import { cloudLayout } from "../../src/providers/local/layout.js";
import { connectCloud } from "../../src/providers/remote/client.js";
import { readEndpoint } from "../../src/providers/remote/endpoint.js";
import { waitFor } from "../../src/time.js";
import { manifestOf, outputOf, sendan } from "./cli.js";
import { installationReport } from "./cluster-report.js";
import { conditionProblems } from "./conditions.js";
import { onFailurePrint } from "./failures.js";
import { buildTestImage } from "./images.js";
import { tracesOf } from "./local-cloud.js";

export let manager: Client;
export let cloud: ReturnType<typeof connectCloud>;

/** Runs `sendan`, which must succeed, and returns its standard output. */
export const run = (...args: string[]) => outputOf(sendan(args));

/**
 * Gives this file a manager and a local cloud of its own, which `start` makes from nothing. After the last test they
 * are purged, and the file fails unless the built images are all that is left of them on the host.
 */
export function useOwnManager(start: () => Promise<unknown> = () => run("up")) {
  let scratch: string;
  beforeAll(async () => {
    scratch = await mkdtemp(join(tmpdir(), "sendan-"));
    process.env.SENDAN_HOME = join(scratch, "home");
    try {
      await start();
    } finally {
      // A start that failed half-way may still have a manager to report on.
      const endpoint = readEndpoint(cloudFolder());
      if (endpoint) [manager, cloud] = [new Client(managerConnection()), connectCloud(endpoint)];
    }
  });
  afterAll(async () => {
    await manager?.close();
    const layout = cloudLayout(cloudFolder());
    const images = () => readdir(join(cacheFolder(), "images", "catalog"));
    const [before, built] = [await tracesOf(layout), manager && (await images())];
    await run("down", "--purge");
    if (manager) {
      expect(before).toContain(layout.run);
      expect(await images()).toEqual(expect.arrayContaining([expect.any(String), ...built]));
    }
    expect([...(await tracesOf(layout)), ...(await readdir(scratch))]).toEqual([]);
    await rmdir(scratch);
  });
  onFailurePrint(() => installationReport(manager));
}

/** It asks only once a second, since the machines share their cores with whoever asks. */
export const eventually = (what: string, probe, timeoutMs = 5 * 60_000) =>
  waitFor(what, probe, { timeoutMs, intervalMs: 1000 });

/** Stock kubectl, with the kubeconfig that `sendan kubeconfig` prints for these arguments. */
export async function kubectlFor(...args: string[]) {
  const kubeconfig = join(homeFolder(), "run", `${args.join("")}.kubeconfig`);
  await writeFile(kubeconfig, await run("kubeconfig", ...args), { mode: 0o600 });
  const env = { KUBECONFIG: kubeconfig, KUBECACHEDIR: join(homeFolder(), "run", "kubectl") };
  const program = join(await kubernetesPrograms("1.33.4"), "kubectl");
  const kubectl = (words: string[], options = {}) => execa(program, words, { env, ...options });
  return { kubeconfig, kubectl };
}

export const applyWith =
  (kubectl) =>
  (...items: object[]) =>
    kubectl(["apply", "-f", "-"], { input: JSON.stringify({ apiVersion: "v1", kind: "List", items }) });

/** A Ready cluster whose nodes can pull the test image. */
export async function createCluster(name: string, spec: object = {}, namespace = "default") {
  await outputOf(sendan(["apply", "-n", namespace, "-f", "-", "--wait"], { input: manifestOf(name, spec) }));
  return withTestImage(await openCluster(name, namespace));
}

export async function withTestImage(cluster: TestCluster) {
  await run("image", "load", await buildTestImage(), "--cluster", cluster.name, "-n", cluster.namespace);
  return cluster;
}

export type TestCluster = Awaited<ReturnType<typeof openCluster>>;

export async function openCluster(name: string, namespace = "default") {
  const ref = { namespace, name };
  const { kubeconfig, kubectl } = await kubectlFor(name, "-n", namespace, "--admin");
  const client = new Client(loadKubeconfig({ path: kubeconfig }).connection);
  const get = () => manager.get(Clusters, ref);
  const machines = async (role?: string) =>
    (await manager.list(Machines, clusterSelector(ref))).filter(({ spec }) => !role || spec.role === role);
  const names = async (role?: string) => (await machines(role)).map(({ metadata }) => metadata.name);

  /** Waits until the cluster is Ready, and none of these machines is left. The condition rules hold all the while. */
  async function settled(without: string[] = [], timeoutMs = 8 * 60_000) {
    const broken = new Set<string>();
    const isSettled = async () => {
      const all = await machines();
      const cluster = await get();
      for (const problem of [cluster, ...all].flatMap((object) => conditionProblems(object))) broken.add(problem);
      const { state, message } = currentCondition(cluster);
      if (state !== "ready") throw new Error(message);
      return all.every(({ metadata, status }) => status?.health === "healthy" && !without.includes(metadata.name));
    };
    await eventually(`${name} to settle`, isSettled, timeoutMs);
    expect([...broken]).toEqual([]);
  }

  const { status } = await get();
  return {
    name,
    namespace,
    kubeconfig,
    kubectl,
    client,
    get,
    machines,
    names,
    settled,
    endpoints: status.endpoints,
    change: (spec: object) => manager.patch(Clusters, ref, { spec }),
    /** Applies objects inside the cluster. */
    apply: applyWith(kubectl),
    /** The cluster's events in order, each as `object Reason`. */
    async events() {
      const all = await manager.list(Events, { namespace });
      const own = all.filter(({ involvedObject }) => `${involvedObject.name}-`.startsWith(`${name}-`));
      return own
        .sort((a, b) => a.eventTime.localeCompare(b.eventTime))
        .map((event) => `${event.involvedObject.name} ${event.reason}`);
    },
    /** Its servers, ports, load balancers and DNS records, also after it has been deleted. */
    async inCloud() {
      const { compute, loadBalancers, dns } = cloud;
      const tags = { cluster: status.id };
      const lists = [compute.listServers(tags), compute.listPorts(tags), loadBalancers.list(tags), dns.list(tags)];
      return (await Promise.all(lists)).flat();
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

/** Checks that etcd's voting members are the cluster's etcd machines, and that there are so many. */
export async function expectEtcdMembers(cluster: TestCluster, count: number) {
  const names = await cluster.names("etcd");
  const { members } = JSON.parse(await etcdctl(names[0], "member", "list", "--write-out=json"));
  expect(members.map(({ name }) => name).sort()).toEqual(names.sort());
  expect(members.filter(({ isLearner }) => !isLearner)).toHaveLength(count);
}
