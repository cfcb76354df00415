// One etcd under the API servers of one minor version after another, with no machines.
import { afterAll, beforeAll, expect, test } from "vitest";
import { rewritesAddon } from "../../src/api/guardrails.js";
import { checkFlags } from "../../src/cli/commands/image/flags.js";
import { addonsStatus, decide } from "../../src/controllers/addon/decide.js";
import { carryOut, compare } from "../../src/controllers/addon/installer.js";
import { kubernetesPrograms } from "../../src/host/programs.js";
import { supportedVersions } from "../../src/images/versions.js";
import { Pods } from "../../src/kube/objects/kinds.js";
import { builtInAddons } from "../../src/manager/manifests/built-in-addons.js";
import { waitFor } from "../../src/time.js";
import { KubeAddons } from "../../src/workload-cluster/kube/addons.js";
import { type ControlPlane, startControlPlane } from "../support/control-plane.js";

const closed = new AbortController();
let plane: ControlPlane;
let addons: KubeAddons;
let made: string[];

beforeAll(async () => {
  plane = await startControlPlane({ version: "1.33.4" });
  addons = new KubeAddons(plane.client, closed.signal, () => {});
});

afterAll(async () => {
  closed.abort();
  await plane?.stop();
});

/** Runs the add-on manager until the rewrites are as it wants them for this version, and returns what it did. */
async function settle(version: string) {
  const { cluster } = plane;
  const catalogue = await builtInAddons([]);
  const addon = catalogue.find(({ metadata }) => metadata.name === rewritesAddon);
  const target = { cluster, version, catalogue, readSecret: () => undefined };
  const done = new Set<string>();
  const pass = async () => {
    const seen = { ...target, ...(await compare(addons, [{ addon, edition: "one" }], target)) };
    const { steps, condition } = decide(seen);
    cluster.status.addons = addonsStatus(seen);
    for (const step of steps) await carryOut(addons, step).then(() => done.add(step.do));
    return steps.length === 0 && condition.state === "ready";
  };
  await waitFor("the add-on to settle", pass, { timeoutMs: 120_000, intervalMs: 250 });
  return [...done];
}

async function policies(version: string): Promise<string[]> {
  const path = `/apis/admissionregistration.k8s.io/${version}/mutatingadmissionpolicies`;
  return (await plane.client.json({ path })).items.map(({ metadata }) => metadata.uid);
}

/** One of the policies turns a mount of all logs into mounts of the pods' logs. */
function untilInForce() {
  const spec = {
    containers: [{ name: "logs", image: "logs", volumeMounts: [{ name: "logs", mountPath: "/var/log" }] }],
    volumes: [{ name: "logs", hostPath: { path: "/var/log" } }],
  };
  const pod = { metadata: { namespace: "default", name: "logs" }, spec };
  const isRewritten = async () =>
    JSON.stringify(await plane.client.create(Pods, pod, { dryRun: true })).includes("/var/log/pods");
  return waitFor("the policy to be in force", isRewritten, { timeoutMs: 120_000, intervalMs: 250 });
}

test.each(supportedVersions)("the programs of %s take every flag that Sendan gives them", async (version) => {
  await expect(checkFlags(version, await kubernetesPrograms(version))).resolves.toBeUndefined();
});

test("1.33 has the mutating policies at v1alpha1", async () => {
  expect(await settle("1.33.4")).toEqual(["install"]);
  made = await policies("v1alpha1");
  expect(made).not.toEqual([]);
  await untilInForce();
});

test("1.34 keeps them in force and in place while an older server may remain, and then has them at v1beta1", async () => {
  await plane.replaceApiServer("1.34.3");
  await untilInForce();
  expect(await settle("1.33.4")).toEqual([]);
  expect(await settle("1.34.3")).toEqual(["install"]);
  expect(await policies("v1beta1")).toEqual(made);
});

test("with the flags of 1.35, v1alpha1 is gone, and each policy is written again but never removed", async () => {
  await plane.replaceApiServer("1.34.3", { flagsOf: "1.35.0" });
  await expect(policies("v1alpha1")).rejects.toMatchObject({ code: 404 });
  await untilInForce();
  expect(await settle("1.35.0")).toEqual(["install"]);
  expect(await policies("v1beta1")).toEqual(made);
});
