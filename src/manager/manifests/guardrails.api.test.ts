import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { definitionOf, logs, mine, outcomeOf, podSpec, standingPods, webhook } from "../../../test/support/attempts.js";
import { startGuardedCluster } from "../../../test/support/guarded-cluster.js";
import { allowed, refused } from "../../../test/support/guardrails.js";
import { personFor } from "../../../test/support/tenants.js";
import { guardrailValues, membersNamespaces } from "../../api/guardrail-expressions.js";
import { seal, sealKeys } from "../../bootstrap/seal.js";
import { Client } from "../../kube/client/client.js";
import {
  ConfigMaps,
  Leases,
  Namespaces,
  Nodes,
  PersistentVolumes,
  Pods,
  Secrets,
  ServiceAccounts,
  Services,
} from "../../kube/objects/kinds.js";
import { rbacRole } from "../../kube/objects/rbac.js";
import { waitFor } from "../../time.js";
import { grantKubeletAccess, requestToken } from "../../workload-cluster/kube/access.js";

const rbac = "rbac.authorization.k8s.io";
const patience = { timeout: 60_000 };
const inCloud = "198.18.0.5";
const clients = {};
let rig, admin;

const apiVersion = "admissionregistration.k8s.io/v1";
const everything = [{ apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"] }];
const deadWebhook = {
  ...{ apiVersion, kind: "MutatingWebhookConfiguration", metadata: { name: "dead" } },
  webhooks: [
    {
      ...{ name: "dead.example.com", rules: everything, sideEffects: "None", admissionReviewVersions: ["v1"] },
      clientConfig: { service: { namespace: "default", name: "absent" } },
    },
  ],
};
const denyingPolicy = (name: string, paramKind?: object) => [
  {
    ...{ apiVersion, kind: "ValidatingAdmissionPolicy", metadata: { name } },
    spec: {
      paramKind,
      matchConstraints: { resourceRules: everything },
      validations: [{ expression: "false", message: "nothing passes" }],
    },
  },
  {
    ...{ apiVersion, kind: "ValidatingAdmissionPolicyBinding", metadata: { name: "deny" } },
    spec: {
      ...{ policyName: name, validationActions: ["Deny"] },
      paramRef: paramKind && { namespace: "default", name: "absent", parameterNotFoundAction: "Deny" },
    },
  },
];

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
  await rig.setMembers({ name: "alice", role: "owner" }, { name: "vera", role: "viewer" });
  await rig.installGuardrails();
  clients.owner = await rig.enter((await personFor(rig.manager.client, "alice")).client);
  clients.viewer = await rig.enter((await personFor(rig.manager.client, "vera")).client);
  for (const pod of standingPods) await waitFor("its account", () => admin.applyAny(pod));
  await admin.create(Leases, { metadata: { namespace: "kube-system", name: "kube-scheduler" } });
  const dns = { namespace: "kube-system", name: "kube-dns" };
  await admin.create(Services, { metadata: dns, spec: { ports: [{ port: 53 }] } });

  const robot = { namespace: "default", name: "robot" };
  await clients.owner.create(ServiceAccounts, { metadata: robot });
  await clients.owner.applyAny(binding("cluster-admin", robot));
  clients["owner's cluster-admin account"] = await accountIn("default", "robot");
  await waitFor("its rights", () => listSecrets("default")(clients["owner's cluster-admin account"]));
  await waitFor("the last rewrite", () => createPod("default", logs("/var/log"))(clients.owner));
});

afterAll(() => rig?.stop());

describe.each(["owner", "owner's cluster-admin account"])("an %s", (who) => {
  test.each(allowed(inCloud))("may %s", async (_, attempt) => {
    expect(await outcome(who, attempt)).toBe("allowed");
  });

  test.each(refused(inCloud))("may not %s", async (_, attempt, refusal) => {
    expect(await outcome(who, attempt)).toMatch(refusal);
  });
});

test.each(allowed(inCloud))("of the owner's rights, a viewer has only those to see: %s", async (what, attempt) => {
  expect(await outcome("viewer", attempt)).toMatch(what.startsWith("see ") ? /^allowed$/ : /User .* cannot /);
});

test("a viewer changes nothing that is there", async () => {
  const relabel = (client) => client.patch(Pods, standingPods[0].metadata, { metadata: { labels: { seen: "yes" } } });
  expect(await outcome("viewer", relabel)).toMatch(/cannot patch/);
  expect(await outcome("owner", relabel)).toBe("allowed");
});

test("a controller that acts for a member is held to the same rules", async () => {
  clients.controller = await accountIn("kube-system", "replicaset-controller");
  expect(await outcome("controller", createPod("default", podSpec()))).toBe("allowed");
  expect(await outcome("controller", createPod("default", podSpec({ nodeName: "ingress-1" })))).toMatch(/scheduler/);
  expect(await outcome("controller", createPod("default", podSpec({ hostPID: true })))).toMatch(/enter the node/);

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
  expect(await outcome("admin", createPod("default", privileged))).toMatch(/enter the node/);

  const labels = { "pod-security.kubernetes.io/enforce": "privileged" };
  await admin.create(Namespaces, { metadata: { name: "conformance", labels } });
  await eventually("admin", createPod("conformance", { ...privileged, nodeName: "ingress-1" })).toBe("allowed");
  await admin.create(Secrets, { metadata: { namespace: "conformance", name: "plain" }, stringData: { a: "b" } });
  expect(await outcome("owner", createPod("conformance", podSpec()))).toMatch(/is a system namespace/);
  const unlabel = (client) => client.patch(Namespaces, { name: "conformance" }, { metadata: { labels: null } });
  expect(await outcome("owner", unlabel)).toMatch(/is a system namespace/);
});

test("an add-on's namespace is the system's: its accounts work in it, and members are shut out", async () => {
  await admin.create(Namespaces, { metadata: { name: "network" } });
  await eventually("owner", listSecrets("network")).toBe("allowed");
  const labels = { "sendan.dev/addon": "cni", "pod-security.kubernetes.io/enforce": "privileged" };
  await admin.patch(Namespaces, { name: "network" }, { metadata: { labels } });
  await admin.applyAny(binding("edit", { namespace: "network", name: "default" }, "network"));
  clients.addon = await accountIn("network");

  await eventually("addon", createPod("network", podSpec({ hostNetwork: true }))).toBe("allowed");
  const write = (client) => client.create(ConfigMaps, { metadata: { namespace: "network", name: "x" } });
  expect(await outcome("owner", write)).toMatch(/network is a system namespace/);
  expect(await outcome("owner", (client) => client.delete(Namespaces, { name: "network" }))).toMatch(
    /is a system namespace/,
  );

  const clientConfig = { service: { namespace: "network", name: "agent" } };
  expect(await outcome("owner", webhook("", "pods", { clientConfig }))).toMatch(/no Service of the system's/);

  const posing = new Client({
    ...clients.owner.connection,
    actAs: { username: "system:serviceaccount:network:default", groups: [] },
  });
  expect(await outcomeOf(write, posing).finally(() => posing.close())).toMatch(/network is a system namespace/);
  const token = (client) => requestToken(client, { namespace: "network", name: "default" }, 600_000);
  expect(await outcome("owner", token)).toMatch(/network is a system namespace/);
});

test("an owner runs an operator for their own custom resources, and writes an add-on's only once that opens them", async () => {
  const widget = (group: string) => (client) =>
    client.applyAny({ apiVersion: `${group}/v1`, kind: "Widget", metadata: { name: "one" } });
  const theirs = definitionOf("cni.example.org");
  await admin.applyAny({ ...theirs, metadata: { ...theirs.metadata, labels: { "sendan.dev/addon": "cni" } } });
  const beside = definitionOf("cni.example.org", { names: { kind: "Gadget", plural: "gadgets" } });
  await clients.owner.applyAny({ ...beside, metadata: { name: "gadgets.cni.example.org" } });
  await clients.owner.applyAny(definitionOf("shop.example.com"));

  await eventually("owner", widget("shop.example.com")).toBe("allowed");
  await eventually("owner", widget("cni.example.org")).toMatch(/only administrators write them/);
  const labels = { "sendan.dev/addon": "cni", [`${rbac}/aggregate-to-admin`]: "true" };
  const rules = [{ apiGroups: ["cni.example.org"], resources: ["widgets"], verbs: ["*"] }];
  await admin.applyAny(rbacRole({ name: "sendan-cni", labels }, rules));
  await eventually("owner", widget("cni.example.org")).toBe("allowed");

  const list = (client) => client.text({ path: "/apis/shop.example.com/v1/widgets" });
  await eventually("viewer", list).toBe("allowed");
  expect(await outcome("viewer", widget("shop.example.com"))).toMatch(/cannot patch/);
});

test("a log collector gets the pods' logs read-only, in a folder of its own", async () => {
  const { spec } = await createPod("default", logs("/var/log"))(clients.owner);
  const mounted = spec.containers[0].volumeMounts.slice(0, 3).map(({ name, mountPath, readOnly = false }) => {
    const { hostPath, emptyDir } = spec.volumes.find((volume) => volume.name === name);
    return [mountPath, hostPath?.path ?? emptyDir, readOnly];
  });
  expect(mounted).toEqual(
    expect.arrayContaining([
      ["/var/log", {}, false],
      ["/var/log/pods", "/var/log/pods", true],
    ]),
  );
  expect(spec.volumes.flatMap(({ hostPath }) => hostPath?.path ?? [])).toEqual([
    "/var/log/pods",
    "/var/log/containers",
  ]);
});

test("a system namespace takes a Secret only if it is sealed, or declared readable", async () => {
  const secret = (value: string, labels = {}, annotations = {}) => {
    const metadata = { namespace: "kube-system", name: "key", labels, annotations };
    return (client) => client.create(Secrets, { metadata, stringData: { value } }, { dryRun: true });
  };
  const [sealed, copy] = [
    { "sendan.dev/sealed": "true" },
    { "kubectl.kubernetes.io/last-applied-configuration": "{}" },
  ];
  const value = seal(sealKeys(rig.plane.keys), "worker", "kube-system/key", "hunter2");
  expect(await outcome("admin", secret(value, sealed))).toBe("allowed");
  expect(await outcome("admin", secret("hunter2", { "sendan.dev/members-may-read": "true" }))).toBe("allowed");
  for (const attempt of [secret("hunter2"), secret("hunter2", sealed), secret(value, sealed, copy)])
    expect(await outcome("admin", attempt)).toMatch(/owners can list every Secret/);
});

test("no label lets a system account's token be kept in a Secret", async () => {
  const privileged = { "pod-security.kubernetes.io/enforce": "privileged" };
  await admin.create(Namespaces, { metadata: { name: "agents", labels: privileged } });
  const token = (namespace: string) => (client) => {
    const annotations = { "kubernetes.io/service-account.name": "default" };
    const metadata = { namespace, name: "token", annotations, labels: { "sendan.dev/members-may-read": "true" } };
    return client.create(Secrets, { metadata, type: "kubernetes.io/service-account-token" }, { dryRun: true });
  };
  expect(await outcome("admin", token("default"))).toBe("allowed");
  for (const namespace of ["kube-system", "agents"])
    expect(await outcome("admin", token(namespace))).toMatch(/would get a system account/);
});

test("an owner rebinds and deletes a retained volume, and cannot point it elsewhere", async () => {
  const volume = (name: string, namespace: string) => ({
    metadata: { name },
    spec: {
      ...{ accessModes: ["ReadWriteOnce"], capacity: { storage: "1Gi" }, persistentVolumeReclaimPolicy: "Retain" },
      ...{ csi: { driver: "csi.sendan.dev", volumeHandle: name }, claimRef: { namespace, name, uid: "gone" } },
    },
  });
  await admin.create(PersistentVolumes, volume("mine", "default"));
  await admin.create(PersistentVolumes, volume("theirs", "kube-system"));
  const change = (name: string, spec: object) => (client) => client.patch(PersistentVolumes, { name }, { spec });
  expect(await outcome("owner", change("theirs", { claimRef: null }))).toMatch(/of a system namespace/);
  await admin.create(Namespaces, { metadata: { name: "vault", labels: { "sendan.dev/system": "true" } } });
  await admin.create(PersistentVolumes, volume("labelled", "vault"));
  await eventually("owner", change("labelled", { capacity: { storage: "2Gi" } })).toMatch(/of a system namespace/);
  expect(await outcome("owner", change("labelled", { claimRef: null }))).toMatch(/of a system namespace/);
  expect(await outcome("owner", change("mine", { mountOptions: ["dev"] }))).toMatch(/you may change the claim/);
  expect(await outcome("owner", change("mine", { claimRef: null }))).toBe("allowed");
  await eventually("owner", (client) => client.delete(PersistentVolumes, { name: "mine" })).toBe("allowed");
});

test("an owner gives no Service an address of a load balancer", async () => {
  const metadata = { namespace: "default", name: "balanced" };
  await clients.owner.create(Services, { metadata, spec: { type: "LoadBalancer", ports: [{ port: 80 }] } });
  const status = { loadBalancer: { ingress: [{ ip: "192.0.2.1" }] } };
  const claim = (client) => client.patch(Services, metadata, { status }, { subresource: "status" });
  expect(await outcome("owner", claim)).toMatch(/would take that address/);
});

describe.each([
  ["webhook", /failed calling webhook/, [deadWebhook]],
  ["admission policy", /nothing passes/, denyingPolicy("deny")],
  ["policy with a name like the system's", /nothing passes/, denyingPolicy("sendan-deny")],
  ["policy with no parameter", /no params found/, denyingPolicy("lost", { apiVersion: "v1", kind: "ConfigMap" })],
  ["policy of an unknown kind", /paramKind/, denyingPolicy("early", { apiVersion: "example.com/v1", kind: "Absent" })],
])("a member's %s that refuses everything", (_, refusal, objects) => {
  beforeAll(async () => {
    clients.controller = await accountIn("kube-system", "replicaset-controller");
    for (const object of objects) await clients.owner.create(await admin.discover(object), object);
    await waitFor("it to refuse", async () => refusal.test(await outcome("owner", createPod("default", podSpec()))));
    await waitFor("it to be confined", () => createPod("kube-system", podSpec())(admin));
  });

  afterAll(async () => {
    for (const object of objects) await admin.delete(await admin.discover(object), object.metadata);
    await waitFor("it to go", () => createPod("default", podSpec())(clients.owner));
  });

  test("holds for the pods that controllers make for members", async () => {
    expect(await outcome("controller", createPod("default", podSpec()))).toMatch(refusal);
  });

  test("stands in the way of nothing that the system does", async () => {
    expect(await outcome("controller", createPod("kube-system", podSpec()))).toBe("allowed");
    const node = (client) => client.create(Nodes, { metadata: { name: "new" } }, { dryRun: true });
    expect(await outcome("admin", node)).toBe("allowed");
    expect(await outcome("admin", grantKubeletAccess)).toBe("allowed");
    const stop = (client) => client.text({ method: "DELETE", path: mine, query: { dryRun: "All" } });
    expect(await outcome("admin", stop)).toBe("allowed");
  });
});

test("a member's webhook is stored confined, whatever it says itself, and applying it again changes nothing", async () => {
  const [hook] = deadWebhook.webhooks;
  const matchConditions = [{ name: "sendan.dev/members-only", expression: "true" }];
  const forged = { ...deadWebhook, webhooks: [{ ...hook, rules: [], matchConditions }] };
  const stored = await clients.owner.applyAny(forged);
  expect(stored.webhooks[0].matchConditions).toEqual([
    { name: "sendan.dev/members-only", expression: guardrailValues.webhookConfinement },
  ]);
  expect(stored.webhooks[0].namespaceSelector.matchExpressions).toEqual(membersNamespaces);
  expect((await clients.owner.applyAny(forged)).metadata.generation).toBe(stored.metadata.generation);
});
