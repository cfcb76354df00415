// The real controllers, on a real API server, against OpenStack through a proxy that breaks calls. No guest runs in
// this cloud, so a cluster gets its servers and no further. The tests follow one cluster, in order.

import { Resolver } from "node:dns/promises";
import { gunzipSync } from "node:zlib";
import { pino } from "pino";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { LoadBalancers } from "../../src/api/load-balancer.js";
import { Machines } from "../../src/api/machine.js";
import { systemNamespace } from "../../src/api/names.js";
import { Providers } from "../../src/api/provider.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { Secrets } from "../../src/kube/objects/kinds.js";
import { runControllers } from "../../src/manager/runtime/controllers.js";
import { connect } from "../../src/manager/runtime/drivers.js";
import { ensureInstallation } from "../../src/manager/runtime/installation.js";
import { type ApiServer, startApiServer } from "../support/api-server.js";
import { oneOfEach } from "../support/sizes.js";
import { shared } from "./lab/seed.js";
import { nameServer, region } from "./lab/settings.js";
import { type Gateway, startGateway } from "./support/gateway.js";
import { newProject, type Project, ranges, until } from "./support/project.js";

const provider = { name: "cloud" };
const secret = { namespace: systemNamespace, name: "provider-openstack" };
const shop = { namespace: "default", name: "shop" };
const part = (name: string) => ({ namespace: "default", name: `shop-${name}` });
const running = new AbortController();
const logged: string[] = [];
let project: Project;
let gateway: Gateway;
let server: ApiServer;
let controllers, flavorId, emptyProject;

function useCredentials({ secret: files }: Project, auth: object) {
  const data = { "clouds.yaml": Buffer.from(files(gateway.entry(auth))["clouds.yaml"]).toString("base64") };
  return server.client.patch(Secrets, secret, { data });
}

const becomes = (kind, ref, reason: string) =>
  until(`${ref.name} to be ${reason}`, async () => {
    const object = await server.client.get(kind, ref);
    const condition = currentCondition(object);
    if (condition.reason !== reason) throw new Error(`${condition.reason}: ${condition.message}`);
    return { ...object, message: condition.message };
  });
const named = async (key, name: string) => (await project.list(key)).filter((item) => item.name === name);
const ofEtcd = '"name":"shop-etcd-1"';
const serverCreates = () => gateway.matching(/^POST .*\/servers$/).filter(({ sent }) => sent.includes(ofEtcd));

beforeAll(async () => {
  [project, gateway, server] = await Promise.all([
    newProject({ routed: true }),
    startGateway(),
    startApiServer({ crds: true }),
  ]);
  const { operator, id } = project;
  // No host has the device that this flavor asks for, until a test takes the wish away.
  const flavor = { name: `scarce-${id}`, ...shared.flavors.small, "os-flavor-access:is_public": false };
  flavorId = await operator.create("compute", "/flavors", "flavor", flavor);
  await operator.call("POST", "compute", `/flavors/${flavorId}/action`, { addTenantAccess: { tenant: id } });
  await operator.call("POST", "compute", `/flavors/${flavorId}/os-extra_specs`, {
    extra_specs: { "resources:VGPU": "1" },
  });
  // With the default quota there is no room for a second cluster, and the Provider would say so.
  await operator.call("PUT", "network", `/v2.0/quotas/${id}`, { quota: { security_group: -1 } });
  await project.list("security_groups");
  emptyProject = await project.contents();

  await ensureInstallation(server.client);
  await server.client.create(Secrets, { metadata: secret });
  const log = pino({}, { write: (line) => logged.push(line) });
  controllers = runControllers({ client: server.client, connect, log }, running.signal);
});

afterAll(async () => {
  running.abort();
  await controllers;
  gateway?.stop();
  await server?.stop();
});

test("a Provider says what is wrong with its Secret, its credentials and its flavors, and then what it offers", async () => {
  await expect(server.client.create(Providers, { metadata: provider, spec: { type: "openstack" } })).rejects.toThrow(
    /spec.openstack/,
  );
  const spec = { type: "openstack", openstack: project.settings, flavors: ["huge"], pollEvery: "15s" };
  await server.client.create(Providers, { metadata: provider, spec });
  expect((await becomes(Providers, provider, "BadCredentials")).message).toContain("no key clouds.yaml");

  await useCredentials(project, { ...project.auth, password: "wrong" });
  await until("Keystone's refusal", async () =>
    (await becomes(Providers, provider, "BadCredentials")).message.includes("refused"),
  );
  await useCredentials(project, project.auth);
  expect((await becomes(Providers, provider, "Unfit")).message).toContain('Nova has no flavor "huge"');

  await server.client.patch(Providers, provider, { spec: { flavors: null } });
  expect((await becomes(Providers, provider, "Ready")).status).toMatchObject({
    project: `${project.id}@${region}`,
    images: [shared.image],
    domain: project.settings.dnsZone,
  });
});

test("a Cluster gets its groups, load balancers and names once each, though the first create of each kind loses its answer", async () => {
  const kinds = ["security-groups", "security-group-rules", "ports", "floatingips", "loadbalancers", "recordsets"];
  gateway.faults.push(...kinds.map((kind) => ({ on: new RegExp(`^POST .*/${kind}$`), loseAnswer: true })));
  const spec = {
    version: shared.image.version,
    provider: provider.name,
    ...oneOfEach,
    etcd: { replicas: 1, flavor: `scarce-${project.id}` },
  };
  // No machine will ever join, and none is to be replaced for that.
  await server.client.create(Clusters, { metadata: shop, spec: { ...spec, healing: { joinWithin: "1d" } } });
  const addresses = [];
  for (const name of ["api", "ingress", "etcd"])
    addresses.push((await becomes(LoadBalancers, part(name), "Ready")).status.address);
  expect(gateway.faults).toEqual([]);

  const balancers = await project.list("loadbalancers");
  expect(balancers.map(({ name }) => name).sort()).toEqual(["shop-api", "shop-ingress"]);
  const behind = ({ port_id }) => balancers.find(({ vip_port_id }) => vip_port_id === port_id)?.name;
  const floating = (await project.list("floatingips")).map((ip) => `${behind(ip)} ${ip.floating_ip_address}`);
  expect(floating.sort()).toEqual([`shop-api ${addresses[0]}`, `shop-ingress ${addresses[1]}`]);
  expect(await named("ports", "shop-etcd")).toMatchObject([{ fixed_ips: [{ ip_address: addresses[2] }] }]);
  expect((await project.list("security_groups")).filter(({ name }) => name.includes("shop"))).toHaveLength(5);

  const resolver = new Resolver();
  resolver.setServers([`${nameServer.host}:${nameServer.port}`]);
  const resolve = (label: string) =>
    until("the name", () => resolver.resolve4(`${label}.shop.default.${project.settings.dnsZone}`));
  await until("the API's name", async () => (await resolve("api"))[0] === addresses[0]);
  expect(await resolve("anything")).toEqual([addresses[1]]);
});

test("while no host has room for a server, each try reuses the machine's one port", async () => {
  expect((await becomes(Machines, part("etcd-1"), "ServerFailed")).message).toContain("No valid host");
  await until("a second try", () => serverCreates().filter(({ status }) => status === 202).length >= 2);
  expect(await named("ports", "shop-etcd-1")).toHaveLength(1);
});

test("when Nova answers 503 but makes the server, no second one is made", async () => {
  const allow = () => project.operator.call("DELETE", "compute", `/flavors/${flavorId}/os-extra_specs/resources:VGPU`);
  let triesBefore = 0;
  const before = () => {
    triesBefore = serverCreates().length;
    return allow();
  };
  gateway.faults.push({ on: /^POST .*\/servers$/, about: ofEtcd, before, loseAnswer: true });
  // The controller waits longer after each failure. It takes a server that has been deleted for one to try again.
  for (const { id } of await named("servers", "shop-etcd-1"))
    await project.user.call("DELETE", "compute", `/servers/${id}`).catch(() => {});
  const made = await until("a server", async () =>
    (await named("servers", "shop-etcd-1")).find(({ status }) => status === "ACTIVE"),
  );
  await until(
    "the Machine to know it",
    async () => (await server.client.get(Machines, part("etcd-1"))).status.serverId === made.id,
  );
  expect(serverCreates()).toHaveLength(triesBefore);
  const machines = ["control-plane", "etcd", "ingress", "main"].map((pool) => `shop-${pool}-1`);
  await until("the other servers", async () => (await project.list("servers")).length >= machines.length);
  expect((await project.list("servers")).map(({ name }) => name).sort()).toEqual(machines);

  const [port] = await named("ports", "shop-etcd-1");
  const group = (await project.list("security_groups")).find(({ id }) => id === port.security_groups[0]);
  const apiServers = (await project.list("security_groups")).find(({ name }) => name === "shop-control-plane");
  const sources = group.security_group_rules.filter(({ port_range_min }) => port_range_min === 2379);
  expect(sources.map((rule) => rule.remote_ip_prefix ?? rule.remote_group_id).sort()).toEqual(
    [ranges.manager, apiServers.id, group.id].sort(),
  );
  expect(port.device_id).toBe(made.id);
  const spread = expect.objectContaining({ policy: "soft-anti-affinity", members: [made.id] });
  expect(await project.serverGroups()).toContainEqual(spread);

  const { server: whole } = await project.operator.call("GET", "compute", `/servers/${made.id}`);
  const userData = whole["OS-EXT-SRV-ATTR:user_data"];
  expect(whole.config_drive).toBe("True");
  expect(gunzipSync(Buffer.from(userData, "base64")).toString()).toMatch(/^#cloud-config\n/);
  expect(logged.join("")).toContain("shop-etcd-1");
  for (const start of [userData.slice(0, 40), "#cloud-config"]) expect(logged.join("")).not.toContain(start);
});

test("a change to a load balancer that Octavia has locked is made once it is free, at the same address", async () => {
  const [{ id, pools }] = await named("loadbalancers", "shop-api");
  const { address } = (await server.client.get(LoadBalancers, part("api"))).status;
  const members = `/v2/lbaas/pools/${pools[0].id}/members`;
  // The operator replaces the amphora just as the controller, having seen it free, comes to remove a stray member.
  const before = () => project.operator.call("PUT", "load-balancer", `/v2/lbaas/loadbalancers/${id}/failover`);
  const stray = { name: "stray", address: "192.0.2.250", protocol_port: 6443 };
  const held = () => project.user.list("load-balancer", members, "members");
  await until("the API server to be a member", async () => (await held()).length > 0);
  const change = new RegExp(`^PUT .*${members}$`);
  const answers = () => gateway.matching(change).map(({ status }) => status);
  // Should the failover be over before the controller's call arrives, it is staged again.
  do {
    gateway.faults.push({ on: change, before });
    await until("a stray member", () => project.user.create("load-balancer", members, "member", stray));
    await until("it to go", async () => (await held()).every(({ name }) => name !== "stray"));
  } while (!answers().includes(409));
  expect(answers().slice(-2)).toEqual([409, 202]);
  expect((await becomes(LoadBalancers, part("api"), "Ready")).status.address).toBe(address);
  expect(await named("loadbalancers", "shop-api")).toMatchObject([{ id }]);
});

test("a load balancer that someone deletes comes back at its floating IP", async () => {
  const [{ id }] = await named("loadbalancers", "shop-api");
  const { address } = (await server.client.get(LoadBalancers, part("api"))).status;
  // The new one is then left without its floating IP, until the controller notices.
  gateway.faults.push({ on: /^POST .*\/loadbalancers$/, loseAnswer: true });
  await project.user.call("DELETE", "load-balancer", `/v2/lbaas/loadbalancers/${id}?cascade=true`);
  await until("a new load balancer at the address", async () => {
    const [again] = await named("loadbalancers", "shop-api");
    const floating = (await project.list("floatingips")).find((ip) => ip.floating_ip_address === address);
    return again.id !== id && floating.port_id === again.vip_port_id;
  });
  expect(await named("loadbalancers", "shop-api")).toHaveLength(1);
  await becomes(LoadBalancers, part("api"), "Ready");
});

test("with another project's credentials, nothing is taken for gone, and nothing is made or deleted", async () => {
  const other = await newProject();
  for (const name of ["api", "ingress", "etcd"]) await becomes(LoadBalancers, part(name), "Ready");
  const held = await project.contents();
  expect(held).not.toEqual(emptyProject);
  const scaleWorkers = (replicas) =>
    server.client.patch(Clusters, shop, { spec: { workers: [{ name: "main", replicas }] } });
  const calls = await gateway.during(async () => {
    await useCredentials(other, other.auth);
    expect((await becomes(Providers, provider, "WrongProject")).message).toContain(other.id);
    await scaleWorkers(2);
    await becomes(Machines, part("main-2"), "WrongProject");
    await scaleWorkers(1);
    await until("it to be retired", async () => (await server.client.get(Machines, part("main-2"))).spec.retire);
    await useCredentials(project, project.auth);
    await becomes(Providers, provider, "Ready");
    await until("it to go", async () => !(await server.client.get(Machines, part("main-2"))));
  });
  expect(calls).not.toEqual([]);
  expect(calls.filter(({ call }) => !/^GET |\/auth\/tokens$/.test(call))).toEqual([]);
  expect(await project.contents()).toEqual(held);
});

test("deleting the Cluster leaves the project as it was", async () => {
  await server.client.delete(Clusters, shop);
  await until("the Cluster to go", async () => !(await server.client.get(Clusters, shop)));
  await expect.poll(project.contents, { timeout: 60_000, interval: 2000 }).toEqual(emptyProject);
});
