// Tenants on the manager that `sendan up` runs. Their Clusters are paused from the start, so no machine is made.

import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { Tenants } from "../../src/api/tenant.js";
import { Namespaces } from "../../src/kube/objects/kinds.js";
import { requireInstallation } from "../../src/manager/embedded/home.js";
import { manifestOf, sendan } from "../support/cli.js";
import { eventually, manager, run, useOwnManager } from "../support/e2e.js";
import { holderOf, removeTenant, type TestPerson } from "../support/tenants.js";

const name = "rush";
const clusters = () => manager.list(Clusters, { namespace: name });
let rita: TestPerson;

useOwnManager();
beforeAll(async () => {
  const input = `
    apiVersion: sendan.dev/v1
    kind: Tenant
    metadata: {name: ${name}}
    spec:
      members: [{name: rita, role: owner}]
      quota: {machines: 14}`;
  const { exitCode, stderr } = await sendan(["apply", "-f", "-", "--wait"], { input });
  expect(exitCode, stderr).toBe(0);
  rita = await holderOf(await run("person", "kubeconfig", "rita"));
  await eventually("rita's rights", () => rita.client.list(Clusters, { namespace: name }));
});

test("twenty applies at once, by sendan and by kubectl, cannot pass a quota together", async () => {
  const applies = Array.from({ length: 20 }, (_, index) =>
    (index % 2 ? rita.sendan : rita.kubectl)(["apply", "-f", "-"], {
      input: manifestOf(`c${index}`, { paused: true }),
    }),
  );
  const refusals = (await Promise.all(applies)).filter(({ failed }) => failed).map(({ stderr }) => stderr);
  const figures = /quota of machines: the limit is 14, cluster\/c\d+ asks for 4, the others use \d+/;
  expect(refusals).toEqual(Array(17).fill(expect.stringMatching(figures)));
  expect(await clusters()).toHaveLength(3);
  await eventually(
    "the use to be shown",
    async () => (await manager.get(Tenants, { name })).status.used.machines === 12,
  );
});

test("the audit log names the member who made each Cluster", async () => {
  const lines = readFileSync(requireInstallation().state.auditLog, "utf8").split("\n").slice(0, -1);
  const made = lines
    .filter((line) => line.includes('"username":"rita"'))
    .map((line) => JSON.parse(line))
    .filter(({ verb, responseStatus }) => verb === "create" && responseStatus.code === 201);
  const names = (await clusters()).map(({ metadata }) => metadata.name);
  expect(made.map(({ objectRef }) => objectRef.name).sort()).toEqual(names.sort());
  expect(names).toHaveLength(3);
});

test("a deleted Tenant takes its clusters and its namespace with it", async () => {
  expect(await manager.get(Namespaces, { name })).toBeDefined();
  await removeTenant(manager, name);
  expect(await manager.get(Namespaces, { name })).toBeUndefined();
  expect((await rita.sendan(["get", "clusters"])).stderr).toContain("You are a member of no Tenant.");
  await run("person", "revoke", "rita");
});
