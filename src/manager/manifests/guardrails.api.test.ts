import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startGuardedCluster } from "../../../test/support/guarded-cluster.js";
import {
  allowed,
  definitionOf,
  outcomeOf,
  podSpec,
  refused,
  standingPods,
  template,
  webhook,
} from "../../../test/support/guardrails.js";
import { personFor } from "../../../test/support/tenants.js";
import {
  ConfigMaps,
  Deployments,
  Namespaces,
  Pods,
  Secrets,
  ServiceAccounts,
  Services,
} from "../../kube/objects/kinds.js";
import { waitFor } from "../../time.js";
import { requestToken } from "../../workload-cluster/kube/access.js";

const rbac = "rbac.authorization.k8s.io";
const patience = { timeout: 60_000 };
const clients = {};
let rig, admin;

const outcome = (who: string, attempt) => outcomeOf(attempt, clients[who] ?? admin);
const eventually = (who: string, attempt) => expect.poll(() => outcome(who, attempt), patience);
const createPod = (namespace: string, spec: object) => (client) =>
  client.create(Pods, { metadata: { namespace, name: "attempt" }, spec }, { dryRun: true });
const listSecrets = (namespace: string) => (client) => client.list(Secrets, { namespace });

async function accountIn(namespace: string, name = "default") {
  const token = await waitFor("the account", () => requestToken(admin, { namespace, name }, 3_600_000));
  return rig.plane.clientWith({ token });
}

function binding(role: string, account: { namespace: string; name: string }, namespace?: string) {
  return {
    apiVersion: `${rbac}/v1`,
    kind: namespace ? "RoleBinding" : "ClusterRoleBinding",
    metadata: { namespace, name: `${account.namespace}-${account.name}-${role}` },
    roleRef: { apiGroup: rbac, kind: "ClusterRole", name: role },
    subjects: [{ kind: "ServiceAccount", ...account }],
  };
}

beforeAll(async () => {
  rig = await startGuardedCluster();
  admin = rig.plane.client;
  await rig.installGuardrails();
  await rig.setMembers({ name: "alice", role: "owner" }, { name: "vera", role: "viewer" });
  clients.owner = await rig.enter((await personFor(rig.manager.client, "alice")).client);
  clients.viewer = await rig.enter((await personFor(rig.manager.client, "vera")).client);
  for (const pod of standingPods) await waitFor("its account", () => admin.applyAny(pod));

  const robot = { namespace: "default", name: "robot" };
  await clients.owner.create(ServiceAccounts, { metadata: robot });
  const bindings = ["view", "sendan:viewer", "sendan:owner"].map((role) => binding(role, robot));
  for (const one of [...bindings, binding("admin", robot, "default")])
    await waitFor("the owner's rights", () => clients.owner.applyAny(one));
  clients["owner's ServiceAccount"] = await accountIn("default", "robot");
  await waitFor("its rights", () => listSecrets("default")(clients["owner's ServiceAccount"]));
  await waitFor("the webhooks' policy to have its parameters", () => webhook("", "pods")(clients.owner));
});

afterAll(() => rig?.stop());

describe.each(["owner", "owner's ServiceAccount"])("an %s", (who) => {
  test.each(allowed)("may %s", async (_, attempt) => {
    expect(await outcome(who, attempt)).toBe("allowed");
  });

  test.each(refused)("may not %s", async (_, attempt, refusal) => {
    expect(await outcome(who, attempt)).toMatch(refusal);
  });
});

test.each(allowed)("of the owner's rights, a viewer has only those to see: %s", async (what, attempt) => {
  expect(await outcome("viewer", attempt)).toMatch(what.startsWith("see ") ? /^allowed$/ : /User .* cannot /);
});

test("a viewer changes nothing that is there", async () => {
  const relabel = (client) => client.patch(Pods, standingPods[0].metadata, { metadata: { labels: { seen: "yes" } } });
  expect(await outcome("viewer", relabel)).toMatch(/cannot patch/);
  expect(await outcome("owner", relabel)).toBe("allowed");
});

test("a controller that acts for a member is held to the same rules", async () => {
  const metadata = { namespace: "default", name: "privileged" };
  await clients.owner.create(Deployments, { metadata, spec: template(podSpec({ hostPID: true })) });
  const conditions = async () => JSON.stringify((await admin.get(Deployments, metadata)).status);
  await expect.poll(conditions, patience).toContain("violates PodSecurity");

  clients.controller = await accountIn("kube-system", "replicaset-controller");
  expect(await outcome("controller", createPod("default", podSpec()))).toBe("allowed");
  expect(await outcome("controller", createPod("default", podSpec({ nodeName: "ingress-1" })))).toMatch(/scheduler/);

  const service = { namespace: "default", name: "web" };
  await clients.owner.create(Services, { metadata: service, spec: { ports: [{ port: 80 }] } });
  clients.controller = await accountIn("kube-system", "generic-garbage-collector");
  const capture = (client) => client.patch(Services, service, { spec: { externalIPs: ["192.0.2.1"] } });
  expect(await outcome("controller", capture)).toMatch(/externalIPs/);
});

test("a namespace that an owner makes is theirs, and can be deleted with all in it", async () => {
  await clients.owner.create(Namespaces, { metadata: { name: "shop" } });
  await eventually("owner", listSecrets("shop")).toBe("allowed");
  await clients.owner.delete(Namespaces, { name: "shop" });
  await expect.poll(() => admin.get(Namespaces, { name: "shop" }), patience).toBeUndefined();
});

test("an administrator places a pod on any node, and runs privileged ones in system namespaces only", async () => {
  const privileged = podSpec({ hostNetwork: true }, { securityContext: { privileged: true } });
  const placed = podSpec({ nodeName: "ingress-1", tolerations: [{ operator: "Exists" }] });
  expect(await outcome("admin", createPod("default", placed))).toBe("allowed");
  expect(await outcome("admin", createPod("kube-system", privileged))).toBe("allowed");
  expect(await outcome("admin", createPod("default", privileged))).toMatch(/PodSecurity/);
});

test("an add-on's namespace is the system's: its accounts work in it, and members are shut out", async () => {
  await admin.create(Namespaces, { metadata: { name: "network" } });
  await eventually("owner", listSecrets("network")).toBe("allowed");
  const labels = { "sendan.dev/addon": "cni", "pod-security.kubernetes.io/enforce": "privileged" };
  await admin.patch(Namespaces, { name: "network" }, { metadata: { labels } });
  await admin.applyAny(binding("edit", { namespace: "network", name: "default" }, "network"));
  clients.addon = await accountIn("network");

  await eventually("addon", createPod("network", podSpec({ hostNetwork: true }))).toBe("allowed");
  await eventually("owner", listSecrets("network")).toMatch(/cannot list/);
  const write = (client) => client.create(ConfigMaps, { metadata: { namespace: "network", name: "x" } });
  expect(await outcome("owner", write)).toMatch(/network is a system namespace/);
  expect(await outcome("owner", (client) => client.delete(Namespaces, { name: "network" }))).toMatch(/Sendan's/);
});

test("an owner runs an operator for their own custom resources, and has no say over an add-on's", async () => {
  const role = (group: string) => (client) =>
    client.applyAny({
      apiVersion: `${rbac}/v1`,
      kind: "ClusterRole",
      metadata: { name: "operator" },
      rules: [{ apiGroups: [group], resources: ["*"], verbs: ["*"] }],
    });
  const widget = (group: string) => (client) =>
    client.applyAny({ apiVersion: `${group}/v1`, kind: "Widget", metadata: { name: "one" } });
  const theirs = definitionOf("cni.example.org");
  await admin.applyAny({ ...theirs, metadata: { ...theirs.metadata, labels: { "sendan.dev/addon": "cni" } } });
  const beside = definitionOf("cni.example.org", { names: { kind: "Gadget", plural: "gadgets" } });
  await clients.owner.applyAny({ ...beside, metadata: { name: "gadgets.cni.example.org" } });
  await clients.owner.applyAny(definitionOf("shop.example.com"));

  for (const attempt of [role, widget, (group) => webhook(group, "*", {})]) {
    await eventually("owner", attempt("shop.example.com")).toBe("allowed");
    expect(await outcome("owner", attempt("cni.example.org"))).toMatch(/forbidden/);
  }
  const list = (client) => client.text({ path: "/apis/shop.example.com/v1/widgets" });
  await eventually("viewer", list).toBe("allowed");
  expect(await outcome("viewer", widget("shop.example.com"))).toMatch(/cannot patch/);
});
