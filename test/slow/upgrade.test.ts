// An upgrade whose manager keeps crashing, of a cluster with zones and address ranges of its own.
import { beforeAll, expect, it } from "vitest";
import { Nodes, Pods } from "../../src/kube/objects/kinds.js";
import { servicePid } from "../../src/manager/embedded/index.js";
import { deployApplication, visit } from "../support/application.js";
import { createCluster, eventually, expectEtcdMembers, run, useOwnManager } from "../support/e2e.js";
import { expectNoFailureDuring } from "../support/traffic.js";

let bank;
let application;

useOwnManager();
beforeAll(async () => {
  bank = await createCluster("bank", {
    etcd: { replicas: 3 },
    controlPlane: { replicas: 2 },
    ingress: { replicas: 2 },
    workers: [{ name: "main", replicas: 2, zones: ["a", "b"], labels: { team: "bank" } }],
    network: { pods: "10.200.0.0/16", services: "10.100.0.0/20" },
  });
  application = await deployApplication(bank, 2);
});

it("labels its workers, and spreads them over their zones", async () => {
  const workers = await bank.client.list(Nodes, { labels: { team: "bank" } });
  expect(workers.map(({ metadata }) => metadata.labels["topology.kubernetes.io/zone"]).sort()).toEqual(["a", "b"]);
});

it("lets pods on different nodes reach each other by Service name, in its own ranges", async () => {
  await eventually("a request that crosses nodes", async () => {
    const { node, relayed } = await visit(application, { path: "/?relay=http://web.default.svc.cluster.local/" });
    return relayed.node && relayed.node !== node;
  });
  const pods = await bank.client.list(Pods, { labels: { app: "web" } });
  expect(pods.map(({ status }) => status.podIP)).toEqual([
    expect.stringMatching(/^10\.200\./),
    expect.stringMatching(/^10\.200\./),
  ]);
  expect((await bank.kubectl(["get", "service", "kubernetes"])).stdout).toContain("10.100.0.1");
});

it("replaces every machine under load, through a kill -9 of the controllers and of the whole manager", async () => {
  const before = await bank.names();
  const killControllersWhen = async (role: string) => {
    await eventually(
      `a ${role} machine to retire`,
      async () => (await bank.machines(role)).some(({ spec }) => spec.retire),
      8 * 60_000,
    );
    process.kill(servicePid("controllers"), "SIGKILL");
  };

  await expectNoFailureDuring({ application, writingTo: bank }, async (untilServed) => {
    await run("upgrade", "bank", "--to", "1.34.3");
    await killControllersWhen("control-plane");
    await killControllersWhen("etcd");

    // With the supervisor gone too, nothing restarts the manager.
    for (const name of ["supervisor", "controllers", "kube-apiserver", "etcd"])
      if (servicePid(name)) process.kill(servicePid(name), "SIGKILL");
    await untilServed(500);
    await run("up");
    await bank.settled(before);
  });

  const versions = (await bank.client.list(Nodes)).map(({ status }) => status.nodeInfo.kubeletVersion);
  expect(versions).toEqual(Array(6).fill("v1.34.3"));
  await expectEtcdMembers(bank, 3);
});
