import { beforeAll, expect, test } from "vitest";
import { refusal } from "../support/contract.js";
import { shared } from "./lab/seed.js";
import { endpoints, region } from "./lab/settings.js";
import { newProject, type Project, ranges, serverRequest, until } from "./support/project.js";

const tags = { test: "fitness" };
let project: Project;

beforeAll(async () => {
  project = await newProject({ routed: true });
});

test("describes a sound project", async () => {
  expect(await project.connect().describe()).toEqual({
    project: `${project.id}@${region}`,
    flavors: expect.arrayContaining([{ name: "medium", cores: 4, memoryMiB: 4096 }]),
    images: [shared.image],
    zones: ["nova"],
    domain: project.settings.dnsZone,
    ranges: [ranges.machines, ranges.balancers],
    apiCallers: [ranges.manager, expect.stringMatching(/^[\d.]+\/32$/)],
    problems: [],
  });
});

test("names a server in the load balancers' subnet, which security groups would let in", async () => {
  const [{ network_id }] = await project.user.list("network", "/v2.0/subnets?name=balancers", "subnets");
  const plug = (name: string) =>
    project.user.create("network", "/v2.0/ports", "port", { name, network_id, device_owner: "compute:nova" });
  const ids = [await plug("stranger"), await plug("octavia-lb-vrrp-1")];
  expect((await project.connect().describe()).problems).toEqual([
    expect.stringMatching(/^balancerSubnet has servers, .*: [\d.]+\. Move them out/),
  ]);
  for (const id of ids) await project.user.call("DELETE", "network", `/v2.0/ports/${id}`);
});

test("names all that is missing at once, with what there is to choose from", async () => {
  const openstack = {
    dnsZone: "absent.test",
    floatingNetwork: "internet",
    balancerSubnet: "machines",
    zones: ["west"],
    octavia: { provider: "f5", flavor: "gold" },
  };
  const cloud = project.connect({
    openstack,
    flavors: ["small", "huge"],
    images: [{ name: "old", version: "1.30.0" }],
  });
  expect((await cloud.describe()).problems).toEqual(
    [
      /no active image "old"/,
      /no flavor "huge"\. Choose from: .*medium/,
      /no availability zone "west"\. Choose from: nova/,
      /balancerSubnet shares addresses with machineSubnet/,
      /no DNS zone "absent\.test\."\. Choose from: p\w+\.example\.test/,
      /no external network "internet"\. Choose from: public/,
      /no Octavia flavor "gold"/,
      /no provider "f5"\. Choose from: .*amphora/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

test.each([
  [{ openstack: { machineSubnet: "absent" } }, /no IPv4 subnet "absent"\. Choose from: .*machines/],
  [{ entry: { region_name: "Elsewhere" } }, /set region_name to one of: RegionOne/],
  [{ entry: { interface: "admin" } }, /no admin endpoint of/],
])("refuses settings with which nothing can be done: %j", async (options, message) => {
  await expect(project.connect(options).describe()).rejects.toMatchObject({
    kind: "invalid",
    message: expect.stringMatching(message),
  });
});

test("works without Designate, and names a subnet that floating IPs cannot reach", async () => {
  const cloud = project.connect({
    openstack: { dnsZone: undefined, domain: "k8s.company.test" },
    entry: { dns_endpoint_override: `${endpoints.identity}/absent` },
  });
  expect(await cloud.describe()).toMatchObject({ domain: "k8s.company.test", manualDns: true, problems: [] });
  expect(await cloud.dns.list(tags)).toEqual([]);

  const unrouted = (await newProject()).connect({ openstack: { floatingNetwork: shared.externalNetwork } });
  expect((await unrouted.describe()).problems).toEqual([expect.stringContaining("balancerSubnet is on no router")]);
});

test("offers a flavor with no disk only with a boot volume, for which this cloud lacks Cinder", async () => {
  const { id, operator, connect } = await newProject();
  const name = `diskless-${id}`;
  const flavor = { name, ...shared.flavors.small, disk: 0, "os-flavor-access:is_public": false };
  const flavorId = await operator.create("compute", "/flavors", "flavor", flavor);
  await operator.call("POST", "compute", `/flavors/${flavorId}/action`, { addTenantAccess: { tenant: id } });
  const problems = async (openstack = {}) => (await connect({ flavors: [name], openstack }).describe()).problems;
  expect(await problems()).toEqual([expect.stringContaining("set openstack.bootVolume.sizeGiB")]);
  expect(await problems({ bootVolume: { sizeGiB: 20 } })).toEqual([
    expect.stringContaining("no public endpoint of Cinder"),
  ]);
});

test("names the role that Octavia wants", async () => {
  const cloud = (await newProject({ roles: ["member"] })).connect();
  expect((await cloud.describe()).problems).toEqual([expect.stringContaining("the role load-balancer_member")]);
  expect(await refusal(cloud.loadBalancers.list(tags))).toBe("denied");
});

test("says how to get back a floating IP that has been released, and takes it up again", async () => {
  const cloud = project.connect();
  const request = { name: "front", tags: { owner: "released" }, network: "front" as const };
  const { id, address } = await cloud.compute.createPort(request);
  await cloud.compute.deletePort(id);
  const error = await cloud.compute.createPort({ ...request, address }).catch((thrown) => thrown);
  expect(error.kind).toBe("denied");

  const [, description] = /with the description "(.*)"/.exec(error.message);
  const [network] = await project.user.list("network", "/v2.0/networks?name=public", "networks");
  const fields = { project_id: project.id, floating_network_id: network.id, floating_ip_address: address, description };
  await project.operator.create("network", "/v2.0/floatingips", "floatingip", fields);
  expect(await cloud.compute.listPorts(request.tags)).toMatchObject([{ name: "front", address }]);
});

test("shows a rule that someone added or removed by hand, and puts it right", async () => {
  const { securityGroups } = project.connect({ site: { ssh: { keys: [], from: ["10.1.0.0/16", "10.2.0.0/16"] } } });
  const { id } = await securityGroups.create({ name: "drifting", tags });
  const ssh = { from: "administrators", protocol: "tcp", ports: { first: 22, last: 22 } } as const;
  const everyPort = { from: "balancers", protocol: "tcp", ports: { first: 1, last: 65_535 } } as const;
  const held = () =>
    project.user.list(
      "network",
      `/v2.0/security-group-rules?security_group_id=${id}&direction=ingress`,
      "security_group_rules",
    );
  const rules = async () => (await securityGroups.list(tags))[0].rules;
  await securityGroups.setRules(id, [everyPort, ssh]);
  const sources = (await held()).map((rule) => rule.remote_ip_prefix).sort();
  expect(sources).toEqual(["10.1.0.0/16", "10.2.0.0/16", ranges.balancers]);

  const victim = (await held()).find((rule) => rule.remote_ip_prefix === "10.2.0.0/16");
  await project.user.call("DELETE", "network", `/v2.0/security-group-rules/${victim.id}`);
  const open = { security_group_id: id, direction: "ingress", protocol: "udp" };
  await project.user.create("network", "/v2.0/security-group-rules", "security_group_rule", open);
  expect(await rules()).toContainEqual({ from: { range: "0.0.0.0/0" }, protocol: "udp" });
  expect(await rules()).not.toContainEqual(ssh);

  await securityGroups.setRules(id, [everyPort, ssh]);
  expect(await rules()).toEqual([everyPort, ssh]);
  expect((await held()).map((rule) => rule.remote_ip_prefix).sort()).toEqual(sources);
});

test("spills a pool into a second server group when the first is full, and deletes both with their machines", async () => {
  await project.operator.call("PUT", "compute", `/os-quota-sets/${project.id}`, {
    quota_set: { server_group_members: 2 },
  });
  const cloud = project.connect();
  const requests = await Promise.all([1, 2, 3].map(() => serverRequest(cloud, tags)));
  const servers = await Promise.all(
    requests.map((request) => cloud.compute.createServer({ ...request, antiAffinityGroup: "pool" })),
  );
  const groups = await project.serverGroups();
  expect(groups.map(({ policy, members }) => `${policy} ${members.length}`).sort()).toEqual([
    "soft-anti-affinity 1",
    "soft-anti-affinity 2",
  ]);

  await Promise.all(servers.map(({ id }) => cloud.compute.deleteServer(id)));
  for (const { portId } of servers)
    await until("the port to go", () => cloud.compute.deletePort(portId).then(() => true));
  expect(await project.serverGroups()).toEqual([]);
});

test("reports each service's full quota beforehand, and as a quota when it strikes", async () => {
  const { id, operator, connect, settings, serverGroups } = await newProject({ routed: true });
  const cloud = connect();
  const server = await serverRequest(cloud, tags);
  const port = await cloud.compute.createPort({ name: "port", tags, network: "back" });
  const group = await cloud.securityGroups.create({ name: "group", tags });
  const none = (...names: string[]) => Object.fromEntries(names.map((name) => [name, 0]));
  await operator.call("PUT", "compute", `/os-quota-sets/${id}`, { quota_set: none("instances") });
  await operator.call("PUT", "network", `/v2.0/quotas/${id}`, {
    quota: none("port", "floatingip", "security_group", "security_group_rule"),
  });
  await operator.call("PUT", "load-balancer", `/v2/lbaas/quotas/${id}`, { quota: none("loadbalancer") });
  await operator.call("PATCH", "dns", `/v2/quotas/${id}`, none("zone_recordsets"));

  const full = (await cloud.describe()).problems.map((problem) => problem.replace(/ has 0 of 0 left.*/, ""));
  expect(full).toEqual([
    "Nova's quota of instances",
    ...["port", "security_group", "security_group_rule", "floatingip"].map((name) => `Neutron's quota of ${name}`),
    "Octavia's quota of loadbalancer",
    "Designate's quota of zone_recordsets",
  ]);
  const balancer = {
    listeners: [{ port: 443, memberPort: 443, proxyProtocol: false }],
    allowedSources: [],
    healthCheck: { protocol: "http" as const, port: 80, path: "/" },
    closeUnhealthy: false,
  };
  const attempts = {
    server: () => cloud.compute.createServer({ ...server, antiAffinityGroup: "pool" }),
    port: () => cloud.compute.createPort({ name: "port", tags, network: "back" }),
    floatingIp: () => cloud.compute.createPort({ name: "port", tags, network: "front" }),
    group: () => cloud.securityGroups.create({ name: "group", tags }),
    rule: () => cloud.securityGroups.setRules(group.id, [{ from: "manager", protocol: "icmp" }]),
    balancer: () => cloud.loadBalancers.create({ name: "balancer", tags, portId: port.id, ...balancer }),
    record: () => cloud.dns.create({ name: `a.${settings.dnsZone}`, tags, address: port.address }),
  };
  for (const [what, attempt] of Object.entries(attempts)) expect(await refusal(attempt()), what).toBe("quota");
  expect(await serverGroups()).toEqual([]);

  await operator.call("PUT", "compute", `/os-quota-sets/${id}`, { quota_set: { instances: 5, server_groups: 0 } });
  expect(await refusal(attempts.server())).toBe("quota");
});
