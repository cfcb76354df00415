import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { merged } from "../../../test/simulation/api.js";
import { manifestOf, sendan } from "../../../test/support/cli.js";
import { type SimulatedManager, startSimulatedManager } from "../../../test/support/simulated-manager.js";
import { oneOfEach } from "../../../test/support/sizes.js";
import { makeTenant, personFor, removeTenant, type TestPerson } from "../../../test/support/tenants.js";
import { AccessRequests } from "../../api/access-request.js";
import { Addons } from "../../api/addon.js";
import { Backups } from "../../api/backup.js";
import { Clusters } from "../../api/cluster.js";
import { type DeletedCluster, DeletedClusters } from "../../api/deleted-cluster.js";
import { LoadBalancers } from "../../api/load-balancer.js";
import { Machines } from "../../api/machine.js";
import { MachinePools } from "../../api/machine-pool.js";
import { Providers } from "../../api/provider.js";
import { Tenants } from "../../api/tenant.js";
import { NoSuchFile, openStore } from "../../backups/index.js";
import { envelopeKeys } from "../../bootstrap/envelope.js";
import { listDeleted, returningCluster, shortId } from "../../client/deleted.js";
import { keysRef } from "../../domain/keys.js";
import { Client } from "../../kube/client/client.js";
import { ignore } from "../../kube/client/transport.js";
import { currentCondition } from "../../kube/objects/conditions.js";
import { ConfigMaps, clusterWide, Events, Namespaces, Secrets, ServiceAccounts } from "../../kube/objects/kinds.js";
import { ClusterRoleBindings, ClusterRoles, RoleBindings } from "../../kube/objects/rbac.js";
import { waitFor } from "../../time.js";
import { describeLostKeys } from "../embedded/lost-keys.js";
import { controllersUser } from "../manifests/identities.js";
import { ensureInstallation, installationRef, readInstallation } from "../runtime/installation.js";

let manager: SimulatedManager;
let admin: Client;
let owner: TestPerson, viewer: TestPerson, stranger: TestPerson;

// The Tenant `default` adopts its namespace. `payroll` is the one of which its members must learn nothing.
const [shop, ledger] = [
  { namespace: "default", name: "shop" },
  { namespace: "payroll", name: "ledger" },
];
const spec = { version: "1.33.4", provider: "sim", ...oneOfEach };
const dryRun = { dryRun: true };
const tenantOf = (...members) => ({ providers: ["sim"], members });
function untilReady(kind, ref) {
  const isReady = async () => {
    const { state, message } = currentCondition(await admin.get(kind, ref));
    if (state !== "ready") throw new Error(message);
    return true;
  };
  return waitFor(ref.name, isReady, { timeoutMs: 240_000 });
}

beforeAll(async () => {
  manager = await startSimulatedManager();
  admin = manager.admin;
  await admin.create(Providers, { metadata: { name: "vault" }, spec: { type: "sim", paused: true, pollEvery: "1h" } });
  const members = [
    { name: "alice", role: "owner" },
    { kind: "Group", name: "auditors", role: "viewer" },
  ];
  await makeTenant(admin, "default", { ...tenantOf(...members), quota: { machines: 12, backups: 3 } });
  await makeTenant(admin, "payroll", tenantOf({ name: "bob", role: "owner" }));
  owner = await personFor(admin, "alice");
  viewer = await personFor(admin, "victor", { groups: ["auditors"] });
  stranger = await personFor(admin, "bob");
  await admin.create(Clusters, { metadata: { ...shop, labels: { "admin.sendan.dev/policy": "strict" } }, spec });
  await stranger.client.create(Clusters, { metadata: ledger, spec });
  await Promise.all([untilReady(Clusters, shop), untilReady(Clusters, ledger)]);
});
afterAll(() => manager?.stop());

describe("what a member may and may not do in the manager", () => {
  const list = (kind, namespace?) => (client) => client.list(kind, { namespace });
  const get = (kind, ref) => (client) => client.get(kind, ref);
  const patch = (kind, ref, body, subresource?) => (client) =>
    client.patch(kind, ref, body, { ...dryRun, subresource });
  const remove = (kind, ref) => (client) => client.delete(kind, ref, dryRun);
  const create = (kind, metadata, rest?) => (client) =>
    client.create(kind, { metadata: { namespace: "default", name: "new", ...metadata }, ...rest }, dryRun);
  const cluster = (more, metadata = {}) => create(Clusters, metadata, { spec: { ...spec, ...more } });
  const backup = (more, metadata = {}) => create(Backups, metadata, { spec: { cluster: "shop", ...more } });
  const pool = (more) => cluster({ workers: [{ name: "main", ...more }] });
  const part = (name) => ({ ...shop, name: `shop-${name}` });
  const label = { metadata: { labels: { team: "web" } } };
  const request = { cluster: "ledger", username: "alice", publicKey: envelopeKeys().publicKey };
  const forbidden = /is forbidden: User/;

  const anyMember = {
    "read their Tenant": get(Tenants, { name: "default" }),
    "list their Clusters": list(Clusters, "default"),
    "list their pools": list(MachinePools, "default"),
    "list their Machines": list(Machines, "default"),
    "list their load balancers": list(LoadBalancers, "default"),
    "list their Backups": list(Backups, "default"),
    "list their Events": list(Events, "default"),
  };
  const ownersOnly = {
    "make a Cluster": cluster({}),
    "scale a Cluster": patch(Clusters, shop, { spec: { ingress: { replicas: 2 } } }),
    "label a Cluster": patch(Clusters, shop, label),
    "allow removed APIs": cluster({}, { annotations: { "sendan.dev/allow-removed-apis": "1.34.3" } }),
    "give nodes a role of their own": pool({ labels: { "node-role.kubernetes.io/gpu": "" } }),
    "take a Backup": backup({}),
    "delete a Cluster": remove(Clusters, shop),
  };

  test.each(Object.entries(anyMember))("owners and viewers, but no others, may %s", async (_, act) => {
    await Promise.all([act(owner.client), act(viewer.client)]);
    await expect(act(stranger.client)).rejects.toThrow(forbidden);
  });

  test.each(Object.entries(ownersOnly))("only owners may %s", async (_, act) => {
    await act(owner.client);
    await expect(act(viewer.client)).rejects.toThrow(forbidden);
    await expect(act(stranger.client)).rejects.toThrow(forbidden);
  });

  test.each([
    ["list Tenants", list(Tenants)],
    ["list namespaces", list(Namespaces)],
    ["read another Tenant", get(Tenants, { name: "payroll" })],
    ["learn that a Tenant does not exist", get(Tenants, { name: "nobody" })],
    ["learn that a namespace does not exist", cluster({}, { namespace: "nobody" })],
    ["list every Cluster", list(Clusters)],
    ["read another's Cluster", get(Clusters, ledger)],
    ["change another's Cluster", patch(Clusters, ledger, label)],
    ["delete another's Cluster", remove(Clusters, ledger)],
    ["back up another's Cluster", backup({ cluster: "ledger" }, { namespace: "payroll" })],
    ["make a Cluster in another's namespace", cluster({}, { namespace: "payroll" })],
    ["ask for a token for another's Cluster", create(AccessRequests, { namespace: "payroll" }, { spec: request })],
    ["list another's Clusters", list(Clusters, "payroll")],
    ["list another's Backups", list(Backups, "payroll")],
    ["list another's Machines", list(Machines, "payroll")],
    ["list another's Events", list(Events, "payroll")],
    ["list the Events of cluster-wide objects", list(Events, "kube-system")],
    ["read a Provider", get(Providers, { name: "sim" })],
    ["list Providers", list(Providers)],
    ["list Addons", list(Addons)],
    ["make an Addon", create(Addons, { namespace: undefined }, { spec: { manifests: "" } })],
    ["list Sendan's Secrets", list(Secrets, "sendan-system")],
    ["read a cloud's credentials", get(Secrets, { namespace: "sendan-system", name: "provider-sim" })],
    ["list Sendan's ConfigMaps", list(ConfigMaps, "sendan-system")],
    ["list the Secrets of an adopted namespace", list(Secrets, "default")],
    ["list roles, which name Tenants", list(ClusterRoles)],
    ["raise their quota", patch(Tenants, { name: "default" }, { spec: { quota: null } })],
    ["drop reservations", patch(Tenants, { name: "default" }, { status: { reservations: null } }, "status")],
    ["delete their Tenant", remove(Tenants, { name: "default" })],
    ["change their namespace", patch(Namespaces, { name: "default" }, label)],
    ["change a binding", patch(RoleBindings, { ...shop, name: "sendan-owner" }, label)],
    ["make a service account", create(ServiceAccounts, {})],
    ["write an Event", create(Events, {})],
    ["change a pool", patch(MachinePools, part("main"), { spec: { replicas: 99 } })],
    ["make a Machine", create(Machines, {})],
    ["change a Machine", patch(Machines, part("etcd-1"), { spec: { retire: "now" } })],
    ["delete a Machine", remove(Machines, part("etcd-1"))],
    ["change a load balancer", patch(LoadBalancers, part("api"), label)],
    ["write a Cluster's status", patch(Clusters, shop, { status: { id: "other" } }, "status")],
    ["point a Backup at a file", patch(Backups, part("any"), { status: { key: "payroll/x" } }, "status")],
  ])("an owner may not %s", (_, act) => expect(act(owner.client)).rejects.toThrow(forbidden));

  const owned = { ownerReferences: [{ apiVersion: "v1", kind: "Namespace", name: "payroll", uid: "1" }] };
  const taints = [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }];
  const unlabel = { metadata: { labels: { "admin.sendan.dev/policy": null } } };
  test.each([
    ["removes a finalizer", patch(Clusters, shop, { metadata: { finalizers: null } }), "metadata.finalizers"],
    ["adds a finalizer", backup({}, { finalizers: ["example.test/hold"] }), "metadata.finalizers"],
    ["names an owner", cluster({}, owned), "metadata.ownerReferences"],
    ["removes an administrator's label", patch(Clusters, shop, unlabel), "metadata.labels"],
    ["sets one", cluster({}, { labels: { "admin.sendan.dev/licence": "yes" } }), "metadata.labels"],
    ["backdates a Cluster", cluster({}, { annotations: { "sendan.dev/first-created": "x" } }), "metadata.annotations"],
    ["files a Backup under another Cluster", backup({}, { labels: { "sendan.dev/cluster": "x" } }), "metadata.labels"],
    ["passes a Backup off as automatic", backup({ reason: "schedule" }), "spec.reason"],
    ["backs up by a path", backup({ cluster: "../payroll/ledger" }), "spec.cluster"],
    ["backs up every second", cluster({ backup: { every: "1s" } }), "spec.backup.every"],
    ["keeps a thousand backups", cluster({ backup: { keep: 1000 } }), "spec.backup.keep"],
    ["replaces machines all day", cluster({ certificateLifetime: "5m" }), "spec.certificateLifetime"],
    ["labels workers as ingress", pool({ labels: { "sendan.dev/role": "ingress" } }), "spec.workers[0].labels"],
    ["taints workers as control plane", pool({ taints }), "spec.workers[0].taints"],
    ["names an image that is not on offer", cluster({ image: "private" }), "spec.image"],
    ["takes a name with a dot, as Secrets and hosts have", cluster({}, { name: "ledger.payroll" }), "metadata.name"],
  ])("an owner is refused a write that %s", (_, act, field) => expect(act(owner.client)).rejects.toThrow(field));

  test("a Provider that is not theirs is refused in the same words as one that does not exist", async () => {
    for (const provider of ["vault", "nowhere"]) {
      const words = `request: spec.provider: the Tenant default may not use "${provider}". Choose from: sim`;
      await expect(cluster({ provider, version: "1.0.0" })(owner.client)).rejects.toThrow(new RegExp(`${words}$`));
    }
  });

  test("a status that comes with a new object is dropped", async () => {
    const status = { key: "payroll/ledger/file.backup" };
    expect((await create(Backups, {}, { spec: { cluster: "shop" }, status })(owner.client)).status).toBeUndefined();
  });

  test("a restore from another tenant's Backup finds none", async () => {
    const theirs = { ...ledger, name: "wages" };
    await stranger.client.create(Backups, { metadata: theirs, spec: { cluster: "ledger" } });
    await untilReady(Backups, theirs);
    await owner.client.patch(Clusters, shop, { spec: { restore: { backup: "wages", id: "theirs" } } });
    await waitFor("the refusal", async () => currentCondition(await admin.get(Clusters, shop)).reason === "NoBackup");
    await owner.client.patch(Clusters, shop, { spec: { restore: null } });
  });

  test("nothing that they can read names another tenant or Provider", async () => {
    const kinds = [Clusters, MachinePools, Machines, LoadBalancers, Backups, Events];
    const lists = await Promise.all(kinds.map((kind) => list(kind, "default")(owner.client)));
    const everything = JSON.stringify([lists, await owner.client.get(Tenants, { name: "default" })]);
    expect(everything).toContain("shop-etcd-1");
    expect(everything).not.toMatch(/payroll|ledger|vault|"bob"/);
  });
});

describe("the commands", () => {
  const file = (...names) =>
    names.map((name) => JSON.stringify({ apiVersion: "sendan.dev/v1", kind: "Cluster", metadata: { name }, spec }));
  const run = (person, line, names = []) => person.sendan(line.split(" "), { input: file(...names).join("\n---\n") });
  async function succeed(person, line, names?) {
    const { exitCode, stdout, stderr } = await run(person, line, names);
    expect(exitCode, stderr).toBe(0);
    return stdout;
  }

  test.concurrent("an owner takes a cluster through its life, in their own namespace with no -n", async () => {
    const say = (line) => succeed(stranger, line, ["books"]);
    expect(await say("apply -f - --dry-run")).toMatch(/books-etcd +\+ create +1 machine/);
    expect(await say("apply -f - --wait")).toContain("books is ready, at 1.33.4");
    await say("scale books --pool main --replicas 2");
    await say("upgrade books --to 1.34.3 --wait");
    await say("backup books --wait");
    await say("restore books --yes --wait");
    await say("restore books --at latest --yes --wait");
    await say("pause books --wait");
    expect(await say("describe books")).toMatch(/Cluster payroll\/books: 1.34.3, on sim, 5\/5 .*paused/);
    await say("resume books");
    expect(await say("delete books --yes --wait")).toBe("cluster/books deleted");
  });

  test.concurrent.for([
    ["get tenants", /^NAME .*\ndefault +1 +4 [^\n]*$/],
    ["get clusters -A -o name", /^cluster.sendan.dev\/shop$/],
    ["get providers", /^NAME .*\nsim .*1\.33\.4.*small \(\d+ CPU[^\n]*$/],
  ])("%s shows a viewer what is theirs", async ([line, shown]) => expect(await succeed(viewer, line)).toMatch(shown));

  test.concurrent.for([
    ["pause shop", "A viewer only reads"],
    ["get clusters -n payroll", "You are a member of: default. Choose with: -n default"],
    ["get addons", "That is for administrators."],
  ])("%s tells a viewer why not", async ([line, why]) => {
    expect(await run(viewer, line)).toMatchObject({ exitCode: 1, stderr: expect.stringContaining(why) });
  });

  test.concurrent.for([
    [{ version: "1.33.99" }, /spec\.version.*1\.33\.4/s],
    [{ etcd: { replicas: 2 } }, /spec\.etcd\.replicas.*odd/s],
    [{ workers: [{ name: "main", flavor: "huge" }] }, /flavor "huge".*medium/s],
    [{ controlplane: {} }, /controlplane/],
  ])("%j is refused from sendan and kubectl alike, and nothing is made", async ([wrong, message]) => {
    const input = manifestOf("wrong", { ...spec, ...wrong });
    const stderr = expect.stringMatching(message);
    expect(await stranger.sendan(["apply", "-f", "-"], { input })).toMatchObject({ exitCode: 2, stderr });
    expect(await stranger.kubectl(["apply", "-f", "-"], { input })).toMatchObject({ exitCode: 1, stderr });
    expect(await succeed(stranger, "get clusters")).toMatch(/^(?!.*wrong).*ledger/s);
  });

  test.concurrent("kubectl waits for a cluster, cannot delete a protected one, and none goes back a minor version", async () => {
    await stranger.client.patch(Clusters, ledger, { spec: { deletionProtection: true } });
    expect((await stranger.kubectl(["delete", "cluster", "ledger"])).stderr).toContain("deletionProtection");
    expect((await run(stranger, "upgrade ledger --to 1.32.3")).stderr).toContain("cannot downgrade");
    const waited = await stranger.kubectl(["wait", "cluster/ledger", "--for=condition=Ready", "--timeout=2m"]);
    expect(waited.stdout, waited.stderr).toContain("condition met");
  });

  test.concurrent("a file whose Clusters fit the quota only one by one changes nothing", async () => {
    const { exitCode, stderr } = await run(owner, "apply -f -", ["one", "two", "three"]);
    expect(stderr).toContain("the limit is 12, cluster/three asks for 4, the others use 12.");
    expect([exitCode, await admin.get(Clusters, { ...shop, name: "one" })]).toEqual([2, undefined]);
  });

  test.concurrent("an administrator makes a Tenant and its Cluster from one file", async () => {
    const { apiVersion } = Tenants;
    const input = JSON.stringify({
      apiVersion: "v1",
      kind: "List",
      items: [
        { apiVersion, kind: "Cluster", metadata: { name: "first", namespace: "new" }, spec: { ...spec, paused: true } },
        { apiVersion, kind: "Tenant", metadata: { name: "new" }, spec: tenantOf() },
      ],
    });
    const env = { SENDAN_KUBECONFIG: manager.kubeconfigPath };
    const { stdout, stderr } = await owner.sendan(["apply", "-f", "-"], { env, input });
    expect(stdout, stderr).toBe("tenant/new created\ncluster/first created");
  });
});

describe("quota", () => {
  const paused = { ...spec, paused: true };
  const twenty = async (write) => {
    const outcomes = await Promise.allSettled(Array.from({ length: 20 }, (_, index) => write(index)));
    const refusals = outcomes.flatMap(({ reason }) => reason?.message ?? []);
    for (const message of refusals) expect(message).toMatch(/over the Tenant \w+'s quota of \w+: the limit is/);
    return 20 - refusals.length;
  };
  const status = async (name) => (await admin.get(Tenants, { name })).status;
  const open = async (name, quota) => {
    await makeTenant(admin, name, { ...tenantOf({ name: "alice", role: "owner" }), quota });
    await waitFor("alice's rights", () => owner.client.list(Clusters, { namespace: name }));
    return (cluster, more = {}, options = {}) =>
      owner.client.apply(
        Clusters,
        { metadata: { namespace: name, name: cluster }, spec: { ...paused, ...more } },
        options,
      );
  };

  test("twenty new Clusters at once, over two webhooks, fill it exactly", async () => {
    const apply = await open("rush", { machines: 30 });
    const before = [...manager.reviews];
    expect(await twenty((index) => apply(`c${index}`))).toBe(7);
    expect(manager.reviews.map((count, replica) => count > before[replica])).toEqual([true, true]);
    expect(await admin.list(Clusters, { namespace: "rush" })).toHaveLength(7);
    await waitFor("the reservations to be released", async () => !(await status("rush")).reservations);
    await waitFor("the use to be shown", async () => (await status("rush")).used.machines === 28);
  });

  test("twenty Clusters that grow at once share what is left", async () => {
    const apply = await open("growth", { machines: 85 });
    expect(await twenty((index) => apply(`c${index}`))).toBe(20);
    expect(await twenty((index) => apply(`c${index}`, { ingress: { replicas: 2 } }))).toBe(5);
  });

  test("twenty Backups at once stop at it", async () => {
    const take = (index) =>
      owner.client.create(Backups, { metadata: { ...shop, name: `b${index}` }, spec: { cluster: "shop" } });
    expect(await twenty(take)).toBe(3);
  });

  test("a dry run is judged, and reserves nothing", async () => {
    const apply = await open("trial", { clusters: 1 });
    expect(await twenty((index) => apply(`c${index}`, {}, dryRun))).toBe(20);
    await apply("real");
    await expect(apply("second", {}, dryRun)).rejects.toThrow("quota of clusters");
  });

  test("what an admitted write reserved and then did not use is held until it lapses", async () => {
    const apply = await open("lapse", { machines: 8 });
    await apply("one");
    const twin = { metadata: { namespace: "lapse", name: "one" }, spec: { ...paused, ingress: { replicas: 5 } } };
    await expect(owner.client.create(Clusters, twin)).rejects.toThrow("already exists");
    await expect(apply("two")).rejects.toThrow("the others use 4, applies of the last moments hold 4 more");

    const soon = [{ op: "replace", path: "/status/reservations/0/expires", value: new Date(Date.now() + 2000) }];
    await admin.patch(Tenants, { name: "lapse" }, soon, { subresource: "status", style: "json" });
    await waitFor("it to lapse", async () => !(await status("lapse")).reservations);
    await apply("two");
  });

  test("over a lowered quota, and off its Provider, a Cluster shrinks and rolls with a surge, but does not grow", async () => {
    const apply = await open("tight", {});
    const ref = { namespace: "tight", name: "one" };
    const sized = (replicas, more = {}) => apply("one", { paused: false, ingress: { replicas }, ...more });
    await sized(2);
    await untilReady(Clusters, ref);
    const lowered = await makeTenant(admin, "tight", {
      ...tenantOf({ name: "alice", role: "owner" }),
      quota: { machines: 3 },
    });
    expect(currentCondition(lowered).message).toContain("over quota: machines 5 of 3");
    await expect(sized(3)).rejects.toThrow("the limit is 3, cluster/one asks for 6");
    await admin.patch(Tenants, { name: "tight" }, { spec: { providers: [] } });
    await sized(1, { version: "1.34.3" });
    await untilReady(Clusters, ref);
    expect((await admin.get(Clusters, ref)).status).toMatchObject({ version: "1.34.3", machines: "4/4" });
  });

  test("machines that a pause keeps beyond the spec cannot pile up", async () => {
    const apply = await open("hoard", {});
    await apply("one", { paused: false, ingress: { replicas: 6 } });
    await waitFor("its machines", async () => (await admin.list(Machines, { namespace: "hoard" })).length === 9);
    await apply("one");
    await admin.patch(Tenants, { name: "hoard" }, { spec: { quota: { machines: 4 } } });
    await expect(apply("two")).rejects.toThrow("take over twice its quota of machines, 9 of 4");
  });
});

describe("a Tenant", () => {
  const mayList = (person, namespace) => person.client.list(Clusters, { namespace }).then(Boolean, () => false);

  test.each([
    ["sendan-system", [], "system namespace"],
    ["kube-public", [], "system namespace"],
    ["a.b", [], "names a namespace"],
    ["open", [{ kind: "Group", name: "system:authenticated", role: "viewer" }], "Kubernetes' own"],
    ["open", [{ kind: "Group", name: "system:serviceaccounts", role: "viewer" }], "Kubernetes' own"],
    ["open", [{ name: "system:anonymous", role: "viewer" }], "Kubernetes' own"],
  ])("named %s with the members %j is refused", async (name, members, why) => {
    await expect(admin.create(Tenants, { metadata: { name }, spec: { members } })).rejects.toThrow(why);
  });

  test("repairs its bindings, and takes a member's rights away when they leave", async () => {
    await makeTenant(admin, "drift", tenantOf({ name: "alice", role: "owner" }));
    const ref = { namespace: "drift", name: "sendan-owner" };
    const { subjects, roleRef } = await admin.get(RoleBindings, ref);
    const repaired = () =>
      waitFor("the repair", async () =>
        expect(await admin.get(RoleBindings, ref)).toMatchObject({ subjects, roleRef }),
      );
    await admin.patch(RoleBindings, ref, { subjects: [...subjects, { ...subjects[0], name: "bob" }] });
    await repaired();
    await admin.delete(RoleBindings, ref);
    await repaired();
    await waitFor("alice to be in", () => mayList(owner, "drift"));

    await admin.patch(Tenants, { name: "drift" }, { spec: { paused: true } });
    await waitFor("a pause to keep alice out", async () => !(await mayList(owner, "drift")));
    await admin.patch(Tenants, { name: "drift" }, { spec: { paused: null } });
    await waitFor("alice to be back", () => mayList(owner, "drift"));

    await makeTenant(admin, "drift", tenantOf());
    await waitFor("alice to be out", async () => !(await mayList(owner, "drift")));
    await expect(owner.client.get(Tenants, { name: "drift" })).rejects.toThrow("is forbidden");
  });

  test("is deleted only with its protection off, leaves a cluster that would lose data to a person, and then takes its namespace", async () => {
    const [tenant, cluster] = [{ name: "closing" }, { namespace: "closing", name: "last" }];
    await makeTenant(admin, "closing", { ...tenantOf({ name: "alice", role: "owner" }), deletionProtection: true });
    const guarded = { paused: true, deletionProtection: true, storage: { onDelete: "delete" } };
    await admin.create(Clusters, { metadata: cluster, spec: { ...spec, ...guarded } });
    await expect(admin.delete(Namespaces, tenant)).rejects.toThrow("closing is a Tenant's");
    for (const [kind, ref] of [
      [Tenants, tenant],
      [Clusters, cluster],
    ]) {
      await expect(admin.delete(Tenants, tenant)).rejects.toThrow(`${ref.name} is protected`);
      await admin.patch(kind, ref, { spec: { deletionProtection: false } });
    }
    await admin.delete(Tenants, tenant);
    const said = async () => currentCondition(await admin.get(Tenants, tenant)).message;
    await waitFor("it to say so", async () => (await said()).includes("run: sendan delete last -n closing"));
    const another = { metadata: { ...cluster, name: "another" }, spec };
    await expect(owner.client.create(Clusters, another)).rejects.toThrow("is being deleted");

    await owner.client.delete(Clusters, cluster);
    await waitFor("the namespace to be deleted", async () => (await said()).includes("to be emptied"));
    await waitFor("alice to be out", async () => !(await mayList(owner, "closing")));
  });

  test("leaves an adopted namespace behind, without its members' rights", async () => {
    const ref = { name: "older" };
    await admin.create(Namespaces, { metadata: ref });
    await makeTenant(admin, "older", tenantOf({ name: "alice", role: "owner" }));
    await admin.delete(Tenants, ref);
    await waitFor("the Tenant to go", async () => !(await admin.get(Tenants, ref)));
    expect((await admin.get(Namespaces, ref)).status.phase).toBe("Active");
    expect(await admin.list(RoleBindings, { namespace: "older" })).toEqual([]);
  });
});

describe("a deleted cluster", () => {
  const [tenant, ref] = [{ name: "studio" }, { namespace: "studio", name: "site" }];
  const members = [
    { name: "alice", role: "owner" },
    { kind: "Group", name: "auditors", role: "viewer" },
  ];
  const run = (person: TestPerson, line: string) => person.sendan([...line.split(" "), "-n", "studio"]);
  const failure = (text: string) => ({ failed: true, stderr: expect.stringContaining(text) });
  const oidc = { issuer: "https://login.example.com", clientId: "site" };
  const tier = { "admin.sendan.dev/tier": "gold" };
  const file = { metadata: { ...ref, labels: tier }, spec: { ...spec, oidc, workers: [], ingress: { replicas: 0 } } };
  let deleted: DeletedCluster;

  beforeAll(async () => {
    await makeTenant(admin, "studio", { ...tenantOf(...members), quota: { backups: 1 } });
    await admin.create(Clusters, file);
    await untilReady(Clusters, ref);
    await owner.client.create(Backups, { metadata: { ...ref, name: "by-hand" }, spec: { cluster: "site" } });
    await untilReady(Backups, { ...ref, name: "by-hand" });
    expect((await run(owner, "delete site --yes --wait")).stderr).toContain("run: sendan undelete site -n studio");
    deleted = (await listDeleted(admin, "studio"))[0];
  });

  test("is seen by its Tenant's members alone, and changed by none of them", async () => {
    expect((await run(viewer, "get deleted")).stdout).toMatch(new RegExp(`^site +${shortId(deleted)} +1.33.4`, "m"));
    expect((await listDeleted(stranger.client)).map(({ spec }) => spec.namespace)).not.toContain("studio");
    await expect(stranger.client.get(DeletedClusters, deleted.metadata)).rejects.toThrow("is forbidden");
    await expect(viewer.client.delete(DeletedClusters, deleted.metadata, dryRun)).rejects.toThrow("is forbidden");
    await owner.client.delete(DeletedClusters, deleted.metadata, dryRun);
    const later = { spec: { keepUntil: "2999-01-01T00:00:00Z" } };
    await expect(owner.client.patch(DeletedClusters, deleted.metadata, later)).rejects.toThrow("is forbidden");
    await expect(admin.delete(Secrets, keysRef(deleted.spec.object))).rejects.toThrow("holds the only keys");
    await expect.poll(async () => (await admin.get(Tenants, tenant)).status.used.backups).toBe(1);
  });

  test.each([
    ["in another namespace", { metadata: { namespace: "default" } }, "no deleted cluster site"],
    ["under another name", { metadata: { name: "copy" } }, "no deleted cluster copy"],
    ["by a path", { metadata: { annotations: { "sendan.dev/undelete": "/../%" } } }, "no deleted cluster site"],
    ["with another issuer", { spec: { oidc: { issuer: "https://mine.example.com" } } }, "spec.oidc: must be as"],
    ["with other ranges", { spec: { network: { pods: "10.200.0.0/16" } } }, "spec.network: must be as"],
    ["with another label", { metadata: { labels: { "admin.sendan.dev/tier": "none" } } }, "only an administrator"],
    ["at an older version", { spec: { version: "1.32.3" } }, "cannot come back at 1.32.3"],
  ])("is not brought back %s", async (_, change, refusal) => {
    await expect(owner.client.create(Clusters, merged(returningCluster(deleted), change))).rejects.toThrow(refusal);
  });

  test("comes back for an owner with what an administrator had set", async () => {
    expect(await run(viewer, "undelete site")).toMatchObject(failure("is forbidden"));
    expect(await run(owner, "undelete site --wait")).toMatchObject({ exitCode: 0 });
    const { metadata, spec, status } = await admin.get(Clusters, ref);
    expect([status.id, metadata.labels, spec.oidc.issuer]).toEqual([deleted.spec.id, tier, oidc.issuer]);
    await untilReady(Backups, { ...ref, name: "by-hand" });
  });

  test("goes with its Tenant, and to a later one of the same name only if an administrator hands it over", async () => {
    // Nothing empties a namespace here, so this one is left to the next Tenant.
    await admin.patch(Namespaces, tenant, { metadata: { labels: { "sendan.dev/tenant": null } } });
    await removeTenant(admin, "studio");
    await makeTenant(admin, "studio", tenantOf({ name: "bob", role: "owner" }));
    expect(await listDeleted(stranger.client, "studio")).toEqual([]);
    await expect(stranger.client.create(Clusters, returningCluster(deleted))).rejects.toThrow("no deleted cluster");
    const administrator = (line: string) =>
      sendan([...line.split(" "), "-n", "studio", "--manager-kubeconfig", manager.kubeconfigPath]);
    expect(await administrator("undelete site")).toMatchObject(failure("add --hand-over"));
    expect(await administrator("undelete site --hand-over --wait")).toMatchObject({ exitCode: 0 });
  });

  test("is gone for good once an owner purges it", async () => {
    expect(await run(stranger, "delete site --purge --yes --wait")).toMatchObject({ exitCode: 0 });
    expect(await listDeleted(admin, "studio")).toEqual([]);
    expect(await admin.get(Secrets, keysRef(deleted.spec.object))).toBeUndefined();
    const { store, key } = deleted.spec.backups[0].status;
    await expect(openStore(store).get(key)).rejects.toThrow(NoSuchFile);
  });
});

test("the controllers cannot delete a namespace or a binding that is no Tenant's", async () => {
  const controllers = new Client({ ...manager.connection, actAs: { username: controllersUser, groups: [] } });
  const refusal = "may change only what they make for Tenants";
  await manager.admin.create(Namespaces, { metadata: { name: "somebody-elses" } });
  await expect(controllers.delete(Namespaces, { name: "somebody-elses" })).rejects.toThrow(refusal);
  await expect(controllers.delete(ClusterRoleBindings, { name: "cluster-admin" })).rejects.toThrow(refusal);
  await controllers.close();
});

test("a Provider's subnets can be corrected until it has a cluster, and its other settings at any time", async () => {
  const ref = { name: "stack" };
  const openstack = { machineSubnet: "a", balancerSubnet: "b", dnsZone: "k8s.test", managerRanges: ["192.0.2.0/24"] };
  const change = (settings) => admin.patch(Providers, ref, { spec: { openstack: settings } });
  await admin.create(Providers, { metadata: ref, spec: { type: "openstack", paused: true, openstack } });
  const offer = {
    images: [{ name: "it", version: spec.version }],
    flavors: ["small", "medium"].map((name) => ({ name, cores: 2, memoryMiB: 4096 })),
    zones: ["a"],
  };
  await admin.patch(Providers, ref, { status: offer }, { subresource: "status" });
  await change({ machineSubnet: "c" });
  await admin.create(Clusters, {
    metadata: { namespace: "kube-public", name: "far" },
    spec: { ...spec, provider: "stack" },
  });
  for (const setting of ["machineSubnet", "balancerSubnet", "floatingNetwork", "dnsZone"]) {
    await expect(change({ [setting]: "other" })).rejects.toThrow(
      `${setting}: cannot change under clusters such as kube-public/far`,
    );
  }
  await change({ callsPerSecond: 5 });
});

// These two come last, since they take the webhooks away.
describe("a host", () => {
  const hostOn = (cluster) =>
    admin.patch(
      Providers,
      { name: "vault" },
      { spec: { hosting: cluster && { cluster, etcdImage: "etcd", images: [] } } },
    );
  afterAll(() => hostOn(null));

  test("cannot be a tenant's cluster, and no Tenant adopts its namespace", async () => {
    await expect(hostOn(ledger)).rejects.toThrow("ledger is the Tenant payroll's");
    await hostOn({ namespace: "platform", name: "host" });
    await expect(admin.create(Tenants, { metadata: { name: "platform" }, spec: {} })).rejects.toThrow(
      "platform/host is a host",
    );
  });

  test("is not put to sleep, even before it hosts anything, and no sleeper becomes one", async () => {
    const host = { namespace: "hosts", name: "sleeper" };
    await admin.create(Namespaces, { metadata: { name: host.namespace } });
    const hibernate = (hibernation) => admin.patch(Clusters, host, { spec: { hibernation } });
    const nightly = { schedule: [{ start: "20:00", duration: "8h" }] };
    await admin.create(Clusters, { metadata: host, spec: { ...spec, paused: true, hibernation: nightly } });
    await expect(hostOn(host)).rejects.toThrow("sleeper hibernates");
    await hibernate(null);
    await hostOn(host);
    for (const sleep of [nightly, { requested: true }])
      await expect(hibernate(sleep)).rejects.toThrow("sleeper is a host");
  });

  test("is not hosted itself", async () => {
    const host = { namespace: "hosts", name: "nested" };
    const offer = (hosting) => admin.patch(Providers, { name: "sim" }, { spec: { hosting } });
    await offer({
      cluster: { namespace: "platform", name: "host" },
      etcdImage: "etcd",
      images: [{ version: spec.version, image: "api" }],
    });
    await admin.create(Clusters, { metadata: host, spec: { ...spec, paused: true, controlPlane: { mode: "hosted" } } });
    await expect(hostOn(host)).rejects.toThrow("nested is hosted itself");
    await admin.delete(Clusters, host);
    await offer(null);
  });

  test("is neither emptied nor restored while it runs another's control plane", async () => {
    await hostOn({ namespace: "platform", name: "host" });
    const hosted = { ...ledger, name: "hosted" };
    await admin.create(Clusters, { metadata: hosted, spec: { ...spec, paused: true } });
    await admin.patch(Clusters, hosted, { status: { hosted: { host: ledger } } }, { subresource: "status" });
    for (const change of [{ workers: [] }, { restore: { backup: "wages", id: "under-it" } }]) {
      await expect(admin.patch(Clusters, ledger, { spec: change }, dryRun)).rejects.toThrow(
        "ledger runs the control planes of 1 cluster",
      );
    }
    // The Provider names another host, but this one still has work.
    const asleep = { spec: { hibernation: { requested: true } } };
    await expect(admin.patch(Clusters, ledger, asleep, dryRun)).rejects.toThrow("ledger is a host");
    await expect(stranger.client.patch(Clusters, ledger, { spec: { paused: true } }, dryRun)).rejects.toThrow(
      "only administrators change it",
    );
    await admin.delete(Clusters, hosted);
    await waitFor("the hosted cluster to go", async () => !(await admin.get(Clusters, hosted)));
    await admin.patch(Clusters, ledger, { spec: { workers: [] } }, dryRun);
  });

  test("that an earlier release let a tenant have is closed to its members", async () => {
    const path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/sendan";
    const headers = { "content-type": "application/strategic-merge-patch+json" };
    await admin.json({
      method: "PATCH",
      path,
      headers,
      body: { webhooks: [{ name: "hosts.sendan.dev", $patch: "delete" }] },
    });
    await waitFor("the guard to go", () => hostOn(ledger));
    await expect(stranger.client.patch(Clusters, ledger, { spec: { paused: true } })).rejects.toThrow(
      "only administrators change it",
    );
    const metadata = { ...ledger, name: "way-in" };
    const request = { cluster: "ledger", username: "bob", publicKey: envelopeKeys().publicKey };
    await stranger.client.create(AccessRequests, { metadata, spec: request });
    await waitFor(
      "the refusal",
      async () => currentCondition(await admin.get(AccessRequests, metadata)).reason === "NotAMember",
    );
  });
});

describe("what a fleet cannot do without", () => {
  const Definitions = clusterWide("apiextensions.k8s.io/v1", "CustomResourceDefinition");
  const Webhooks = clusterWide("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
  const keys = async () => keysRef(await admin.get(Clusters, ledger));

  test.each([
    ["the system namespace", () => admin.delete(Namespaces, { name: "sendan-system" })],
    ["the installation's ID", () => admin.delete(ConfigMaps, installationRef)],
    ["that ID by an edit", () => admin.patch(ConfigMaps, installationRef, { data: null })],
    ["the kind Cluster", () => admin.delete(Definitions, { name: "clusters.sendan.dev" })],
    ["the kind Backup", () => admin.delete(Definitions, { name: "backups.sendan.dev" })],
  ])("not even an administrator removes %s while there are clusters", async (_, remove) => {
    await expect(remove()).rejects.toThrow(/the manager would lose \d+ clusters/);
  });

  test("the guardrails stay while there are clusters, and other Addons go freely", async () => {
    const spec = { manifests: "", clusterSelector: { matchLabels: { none: "true" } } };
    for (const name of ["guardrails", "spare"])
      await admin.create(Addons, { metadata: { name }, spec }).catch(ignore(409));
    await expect(admin.delete(Addons, { name: "guardrails" })).rejects.toThrow("keep members off the nodes of");
    await admin.delete(Addons, { name: "spare" });
    await waitFor("the Addon to go", async () => !(await admin.get(Addons, { name: "spare" })));
  });

  test("a cluster's keys go only with the cluster, and its other Secrets go freely", async () => {
    const refusal = "holds the only keys to payroll/ledger";
    await expect(admin.delete(Secrets, await keys())).rejects.toThrow(refusal);
    await expect(admin.patch(Secrets, await keys(), { data: null })).rejects.toThrow(refusal);
    const query = { fieldSelector: `metadata.name=${(await keys()).name}` };
    const all = { method: "DELETE", path: "/api/v1/namespaces/sendan-system/secrets", query } as const;
    await expect(admin.json(all)).rejects.toThrow(refusal);
    await admin.delete(Secrets, { namespace: "sendan-system", name: "payroll.ledger.admin-kubeconfig" });
  });

  test("lost all the same, the keys are reported, and the ID comes back with the Providers paused", async () => {
    const [{ id }, ref] = [await readInstallation(admin), await keys()];
    expect(await describeLostKeys(admin)).toBeUndefined();
    await admin.delete(Webhooks, { name: "sendan" });
    await waitFor("the guard to go", () => admin.delete(Secrets, ref).then(() => true));
    await admin.delete(ConfigMaps, installationRef);
    await ensureInstallation(admin);
    expect(await readInstallation(admin)).toEqual({ id });
    expect((await admin.get(Providers, { name: "sim" })).spec.paused).toBe(true);
    expect(await describeLostKeys(admin)).toMatch(/keys of payroll\/ledger are gone.*sendan manager restore/);
  });
});
