// One concern of a Cluster that keeps failing must starve no other.
import { expect, test } from "vitest";
import { Backups } from "../../src/api/backup.js";
import { Clusters } from "../../src/api/cluster.js";
import { Secrets, secretText } from "../../src/kube/objects/kinds.js";
import { confirmRest, leftovers } from "./outcome.js";
import { purge, running } from "./scenario.js";

const small = { etcd: { replicas: 1 }, controlPlane: { replicas: 1 }, ingress: { replicas: 1 } };
const refuse = (sim, call?: string) => {
  sim.fate = ({ name }) => (name === call ? "refused" : "answered");
};
const taken = (sim) => sim.api.list(Backups).filter(({ status }) => status?.takenAt);
const kubeconfigExpires = (sim) =>
  Date.parse(secretText(sim.api.list(Secrets).find(({ data }) => data.kubeconfig)).expires);

test("while no Backup can be made, the kubeconfig is still renewed, and the cluster says what fails", async () => {
  const sim = await running({ ...small, certificateLifetime: "1h", backup: { every: "10m" } });
  const before = kubeconfigExpires(sim);
  refuse(sim, "create backups");
  await sim.run("55m");
  expect(kubeconfigExpires(sim)).toBeGreaterThan(before);
  expect(sim.condition()).toMatchObject({ state: "stalled", reason: "Retrying" });
  expect(sim.condition().message).toContain("create backups");

  refuse(sim);
  await sim.converge();
  expect(Object.keys(sim.cluster().status)).not.toContain("backups");
});

test("an upgrade that cannot get its backup does not begin, and holds up no scaling", async () => {
  const sim = await running(small);
  refuse(sim, "create backups");
  sim.change({ version: "1.34.3", workers: [{ name: "main", replicas: 5 }] });
  await sim.run("10m");
  expect(sim.servers("worker").map(({ tags }) => tags.version)).toEqual(Array(5).fill("1.33.4"));
  expect(sim.cluster().status.release.version).toBe("1.33.4");
  refuse(sim);
  await sim.converge();
});

test("an upgrade that cannot learn which APIs are in use does not begin, and holds up no scaling", async () => {
  const sim = await running(small);
  refuse(sim, "deprecatedApis");
  sim.change({ version: "1.34.3", workers: [{ name: "main", replicas: 5 }] });
  await sim.run("10m");
  expect(sim.servers("worker").map(({ tags }) => tags.version)).toEqual(Array(5).fill("1.33.4"));
  expect(sim.condition().message).toContain("which APIs are in use: deprecatedApis: the reply was refused");
  refuse(sim);
  await sim.converge();
});

test("while a load balancer cannot be changed, backups are taken and a restore begins", async () => {
  const sim = await running({ ...small, backup: { every: "10m" } });
  await sim.backUp("monday");
  refuse(sim, "patch loadbalancers");
  sim.change({ api: { sourceRanges: ["192.0.2.0/24"] } });
  await sim.run("25m");
  expect(taken(sim)).toHaveLength(4);
  expect(sim.condition().message).toContain("patch loadbalancers");
  sim.change({ restore: { backup: "monday", id: "first" } });
  await sim.until("the restore", () => sim.cluster().status.restore, "2m");
});

test("a cluster is not Ready from when a restore is asked for until its kubeconfig works again", async () => {
  const sim = await running(small);
  await sim.backUp("monday");
  const before = kubeconfigExpires(sim);
  sim.change({ restore: { backup: "monday", id: "first" } });
  await sim.until("Ready", () => sim.condition().state === "ready");
  expect(sim.servers().map(({ tags }) => tags.restore)).toEqual(Array(6).fill("first"));
  expect(kubeconfigExpires(sim)).toBeGreaterThan(before);
  await confirmRest(sim);
});

test("a Backup that is asked for just as its cluster is deleted is not left behind", async () => {
  const slowly = (reconciler) => async (step, seen, signal) => {
    await new Promise((resolve) => sim.clock.after(300_000, resolve));
    return reconciler.act(step, seen, signal);
  };
  const tamper = (name, reconciler) => (name === "schedule" ? { ...reconciler, act: slowly(reconciler) } : reconciler);
  const sim = await running({ ...small, backup: { every: "10m" } }, { tamper });
  await sim.until("the next backup", () => sim.steps.some((step) => step.do === "back-up"));
  sim.api.delete(Clusters, sim.cluster().metadata);
  await sim.run("10m");
  await purge(sim);
  expect(leftovers(sim)).toEqual([]);
});
