// A member of team-a, from her first cluster to leaving the Tenant, with no administrator's help.

import { once } from "node:events";
import { beforeAll, expect, test } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { Machines } from "../../src/api/machine.js";
import { clusterSelector } from "../../src/api/names.js";
import { pushArchive } from "../../src/images/registry.js";
import { Deployments, Nodes } from "../../src/kube/objects/kinds.js";
import { sharedRegistry } from "../../src/manager/embedded/images.js";
import { deployApplication, visit } from "../support/application.js";
import { outcomeOf } from "../support/attempts.js";
import { manifestOf } from "../support/cli.js";
import { applyWith, eventually, manager, run, useOwnManager } from "../support/e2e.js";
import { buildTestImage } from "../support/images.js";
import { enter, runAs } from "../support/member.js";
import { makeTenant, personFor } from "../support/tenants.js";

const app = { namespace: "team-a", name: "app" };
const web = { namespace: "default", name: "web" };
let alice, inside, application;

useOwnManager();
beforeAll(async () => {
  // Members' images come from the Provider's registry.
  await pushArchive(await buildTestImage(), sharedRegistry());
  await makeTenant(manager, app.namespace, { members: [{ name: "alice", role: "owner" }] });
  alice = await personFor(manager, "alice");
  await runAs(alice, "apply -f - --wait", { input: manifestOf(app.name, {}) });
  inside = await enter(alice, app.name);
});

test("deploys an application with an Ingress, and runs a command in it", async () => {
  const { kubectl } = inside;
  const { endpoints } = (await alice.client.get(Clusters, app)).status;
  application = await deployApplication({ kubectl, apply: applyWith(kubectl), endpoints }, 1);
  expect(await visit(application, { tls: true })).toMatchObject({ node: expect.stringContaining("app-main") });
  expect((await kubectl(["exec", "deployment/web", "--", "id", "-u"])).stdout).toBe("0");
});

test("scales it by a HorizontalPodAutoscaler", async () => {
  await inside.client.applyAny({
    apiVersion: "autoscaling/v2",
    kind: "HorizontalPodAutoscaler",
    metadata: web,
    spec: {
      scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: "web" },
      maxReplicas: 2,
      metrics: [{ type: "Resource", resource: { name: "cpu", target: { type: "AverageValue", averageValue: "2m" } } }],
    },
  });
  await eventually("the requests to bring a second pod", async () => {
    await Promise.all(Array.from({ length: 10 }, () => visit(application)));
    return (await inside.client.get(Deployments, web)).status.readyReplicas === 2;
  });
});

test("measures the nodes with sendan rightsize", async () => {
  const { nodes } = JSON.parse(await runAs(alice, `rightsize audit --kubeconfig ${inside.path} -o json`));
  expect(nodes.find(({ name }) => name.startsWith("app-main"))).toMatchObject({ measured: true });
});

test("is named in the cluster's audit log", async () => {
  const machines = await manager.list(Machines, clusterSelector(app));
  const { name } = machines.find(({ spec }) => spec.role === "control-plane").metadata;
  const search = [
    "grep",
    "--max-count=1",
    '"verb":"create".*sendan-owners:alice".*"name":"web"',
    "/var/log/kubernetes/audit.log",
  ];
  const line = await run("machine", "exec", name, "-n", app.namespace, "--", ...search);
  expect(JSON.parse(line)).toMatchObject({ level: "Metadata" });
});

test("is refused everywhere, and loses her open shell, after leaving the Tenant, and whoever takes over deletes the cluster", async () => {
  const listNodes = () => outcomeOf((client) => client.list(Nodes), inside.client);
  expect(await listNodes()).toBe("allowed");
  const shell = inside.kubectl(["exec", "--stdin", "deployment/web", "--", "cat"], { reject: false });
  shell.stdin.write("open\n");
  await once(shell.stdout, "data");

  await makeTenant(manager, app.namespace, { members: [{ name: "bob", role: "owner" }] });
  await expect.poll(listNodes, { timeout: 60_000, interval: 250 }).toBe("Unauthorized");
  await expect(alice.client.get(Clusters, app)).rejects.toThrow('User "alice" cannot get');
  await expect(alice.client.patch(Clusters, app, { spec: { paused: true } })).rejects.toThrow('User "alice" cannot');
  // Her kubeconfig asks for a new token, and that request is refused too.
  await expect(inside.kubectl(["get", "pods"])).rejects.toThrow("You are a member of no Tenant");

  // Her shell ends with the API server that it was opened through.
  await shell;
  await eventually(
    "the old machine to go",
    async () => (await manager.list(Machines, clusterSelector(app))).length === 4,
  );
  await runAs(await personFor(manager, "bob"), "delete app --yes --wait");
  expect(await manager.list(Machines, clusterSelector(app))).toEqual([]);
});
