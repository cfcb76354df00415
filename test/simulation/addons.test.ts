import { expect, test } from "vitest";
import { Addons } from "../../src/api/addon.js";
import { Clusters } from "../../src/api/cluster.js";
import { systemNamespace } from "../../src/api/names.js";
import { Providers } from "../../src/api/provider.js";
import { editionLabels } from "../../src/controllers/addon/editions.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { Secrets } from "../../src/kube/objects/kinds.js";
import { hasLabels } from "../../src/kube/objects/objects.js";
import { simulatedClusterCalls } from "../../src/providers/sim/inside.js";
import { simulation } from "./scenario.js";

const motd = (text: string) => `{apiVersion: v1, kind: ConfigMap, metadata: {name: motd}, data: {text: "${text}"}}`;

async function shop() {
  const sim = simulation({ pollEvery: "30s" });
  sim.createCluster();
  await sim.converge();
  const objects = () => Object.values(sim.scene().served.content.addons).map(({ object }) => object);
  return {
    sim,
    /** What the cluster has, once the controllers have had their time. */
    async motd() {
      await sim.run("20s");
      return objects().find(({ metadata }) => metadata.name === "motd")?.data.text;
    },
    label: (labels: object) => sim.api.patch(Clusters, sim.cluster().metadata, { metadata: { labels } }),
    change: (spec: object) => sim.api.patch(Addons, { name: "motd" }, { spec }),
    condition: (name = "motd") => currentCondition(sim.api.get(Addons, { name })),
  };
}

test("a member's labels neither gain nor shed an add-on, unless it is opt-in", async () => {
  const it = await shop();
  it.sim.create(Addons, "motd", { manifests: motd("hello"), clusterSelector: { matchLabels: { zone: "secure" } } });
  it.label({ zone: "secure" });
  expect(await it.motd()).toBeUndefined();
  expect(it.condition().message).toContain("optInSelector");

  it.sim.api.patch(Providers, { name: "sim" }, { metadata: { labels: { zone: "secure" } } });
  it.label({ zone: "open" });
  expect(await it.motd()).toBe("hello");

  it.change({ optInSelector: { matchExpressions: [{ key: "motd", operator: "Exists" }] } });
  expect(await it.motd()).toBeUndefined();
  it.label({ motd: "please" });
  expect(await it.motd()).toBe("hello");
});

test.each([
  [{ "sendan.dev/tenant": "default", "sendan.dev/provider": "sim", "sendan.dev/cluster": "shop" }, "hello"],
  [{ "admin.sendan.dev/tier": "gold" }, "hello"],
  [{ "sendan.dev/tenant": "claimed" }, undefined],
])("selecting %j gives %s", async (matchLabels, text) => {
  const it = await shop();
  it.label({ "admin.sendan.dev/tier": "gold", "sendan.dev/tenant": "claimed" });
  it.sim.create(Addons, "motd", { manifests: motd("hello"), clusterSelector: { matchLabels } });
  expect(await it.motd()).toBe(text);
});

test("an Addon names its missing dependency, or its cycle", async () => {
  const it = await shop();
  it.sim.create(Addons, "motd", { manifests: motd("hello"), dependsOn: ["base"] });
  expect([await it.motd(), it.condition().reason]).toEqual([undefined, "MissingDependency"]);
  it.sim.create(Addons, "base", { manifests: "", dependsOn: ["motd"] });
  expect(await it.motd()).toBeUndefined();
  expect(it.condition().message).toContain("motd -> base -> motd");
  it.sim.api.patch(Addons, { name: "base" }, { spec: { dependsOn: null } });
  expect([await it.motd(), it.condition().state]).toEqual(["hello", "ready"]);
});

test("a secret value is waited for and followed, and is in no status or Event", async () => {
  const it = await shop();
  const manifests = '{apiVersion: v1, kind: Secret, metadata: {name: motd}, stringData: {text: "{{ secret.token }}"}}';
  it.sim.create(Addons, "motd", { manifests, secret: "login.{{ cluster.name }}" });
  expect(await it.motd()).toBeUndefined();
  expect(it.sim.condition().message).toContain("waiting for the Secret login.shop");
  const metadata = { namespace: systemNamespace, name: "login.shop" };
  it.sim.api.create(Secrets, { metadata, data: { token: btoa("hunter2") } });
  expect(await it.motd()).toBe(btoa("hunter2"));
  it.sim.api.patch(Secrets, metadata, { data: { token: btoa("hunter3") } });
  expect(await it.motd()).toBe(btoa("hunter3"));
  const said = JSON.stringify([it.sim.cluster(), it.sim.api.list(Addons), it.sim.events]);
  expect(JSON.stringify(it.sim.events)).toContain("Secret/motd");
  expect(said).not.toMatch(new RegExp(`hunter|${btoa("hunter")}`));
});

test("a cluster is repaired to its own edition, moves on when it is upgraded, and unused editions go", async () => {
  const it = await shop();
  const stored = () => it.sim.api.list(Secrets).filter(({ metadata }) => hasLabels({ metadata }, editionLabels));
  it.sim.create(Addons, "motd", { manifests: motd("{{ values.text }}"), values: { text: "one" }, updates: "rollout" });
  expect(await it.motd()).toBe("one");
  it.change({ versions: [{ version: "1.34", values: { text: "later" } }] });
  expect([await it.motd(), it.condition().message]).toEqual(["one", "healthy in 1 of 1 clusters"]);

  it.change({ manifests: motd("two"), values: null, versions: null });
  await it.sim.run("20s");
  await simulatedClusterCalls(it.sim.world).call(it.sim.id(), "removeAddon", [
    { kind: "ConfigMap", metadata: { name: "motd" } },
  ]);
  it.sim.restartManager();
  expect(await it.motd()).toBe("one");
  expect(it.condition().message).toContain("1 with an earlier edition. Run: sendan fleet upgrade --addon motd");

  it.sim.change({ version: "1.34.3" });
  await it.sim.converge();
  expect([await it.motd(), stored().length]).toEqual(["two", 3]);
  it.sim.api.delete(Addons, { name: "motd" });
  await it.sim.until("the editions to go", () => stored().length === 0, "3h");
});

test("an upgrade does not begin until every add-on has the new version", async () => {
  const it = await shop();
  const entry = (version: string) => ({ version, values: { text: version } });
  it.sim.create(Addons, "motd", { manifests: motd("{{ values.text }}"), versions: [entry("1.33")] });
  expect(await it.motd()).toBe("1.33");
  it.sim.change({ version: "1.34.3" });
  await it.sim.run("5m");
  expect(it.sim.condition()).toMatchObject({ state: "stalled", reason: "AddonLacksVersion" });
  expect(it.sim.condition().message).toContain("nothing for 1.34.3: motd");
  expect(it.sim.cluster().status.release.version).toBe("1.33.4");
  it.change({ versions: [entry("1.33"), entry("1.34")] });
  await it.sim.until("the upgrade", () => it.sim.cluster().status.version === "1.34.3", "1h");
  expect(await it.motd()).toBe("1.34");
});
