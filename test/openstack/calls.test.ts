import { afterAll, beforeAll, expect, test } from "vitest";
import { sameSettings } from "../../src/controllers/load-balancer/settings.js";
import { pageSize } from "./lab/settings.js";
import { type Gateway, startGateway } from "./support/gateway.js";
import { reportHealth } from "./support/heartbeat.js";
import { newProject, type Project, serverRequest, until } from "./support/project.js";

const fleet = { installation: "calls" };
const ownedBy = (owner: string) => ({ ...fleet, owner });
const members = Array.from({ length: pageSize + 1 }, (_, index) => ({
  name: `m${index}`,
  address: `192.0.2.${200 + index}`,
  draining: false,
}));
const names = members.map(({ name }) => name);
const settings = {
  listeners: [80, 443].map((port) => ({ port, memberPort: port, proxyProtocol: true })),
  allowedSources: ["0.0.0.0/0"],
  healthCheck: { protocol: "http" as const, port: 8080, path: "/healthz" },
  closeUnhealthy: false,
};
const balancerIds: string[] = [];
let project: Project;
let gateway: Gateway;
let cloud: ReturnType<Project["connect"]>;

const balancer = (owner: string) =>
  until("an active balancer", async () =>
    (await cloud.loadBalancers.list(ownedBy(owner))).find(({ state }) => state === "active"),
  );
const healthyIn = async (owner: string) =>
  (await balancer(owner)).members.filter(({ healthy }) => healthy).map(({ name }) => name);

/** A heartbeat is a datagram, and Octavia drops one that comes while it is busy. */
const becomeHealthy = (index: number, passing: string[]) =>
  until(`just ${passing} to be healthy`, async () => {
    await reportHealth(project, balancerIds[index], passing);
    return String(await healthyIn(`b${index}`)) === String(passing);
  });

beforeAll(async () => {
  [project, gateway] = await Promise.all([newProject({ routed: true }), startGateway()]);
  cloud = project.connect({ entry: gateway.entry(project.auth) });
  for (const owner of ["b0", "b1"]) {
    const tags = ownedBy(owner);
    const port = await cloud.compute.createPort({ name: owner, tags, network: "front" });
    const made = await cloud.loadBalancers.create({ name: owner, tags, portId: port.id, ...settings });
    balancerIds.push(made.id);
  }
  for (const owner of ["s0", "s1", "s2", "s3"])
    await cloud.compute.createServer(await serverRequest(cloud, ownedBy(owner)));
  for (const [index, id] of balancerIds.entries()) {
    await until("the members", async () => {
      const listed = await balancer(`b${index}`);
      if (!sameSettings(settings, listed)) return cloud.loadBalancers.configure(id, settings);
      return (
        String(listed.members.map(({ name }) => name)) === String(names) || cloud.loadBalancers.setMembers(id, members)
      );
    });
  }
});

afterAll(() => gateway?.stop());

test("follows members' health, even when one recovers as another fails, and calls a draining one healthy", async () => {
  expect(await healthyIn("b0")).toEqual([]);
  for (const passing of [names, names.slice(1), names.slice(0, -1), []]) await becomeHealthy(0, passing);

  await cloud.loadBalancers.setMembers(
    balancerIds[0],
    members.map((member, index) => ({ ...member, draining: index === 0 })),
  );
  await becomeHealthy(0, names);
  expect((await balancer("b0")).members[0]).toEqual({ ...members[0], draining: true, healthy: true });
  expect(gateway.matching(/^GET \/load-balancer\/.*marker=/)).not.toEqual([]);
});

test("a load balancer in ERROR shows the members that it still serves, also to a manager that has just started", async () => {
  await becomeHealthy(0, names);
  const fresh = project.connect({ entry: gateway.entry(project.auth) });
  const alterAnswer = (body) => body.replace(/("provisioning_status": ?)"ACTIVE"/, '$1"ERROR"');
  gateway.faults.push({ on: /^GET .*\/loadbalancers\?/, alterAnswer });
  const [{ state, members: shown }] = await fresh.loadBalancers.list(ownedBy("b0"));
  expect([state, shown.filter(({ healthy }) => healthy).length]).toEqual(["failed", names.length]);
});

test("a survey of a fleet at rest makes no call for any one machine or load balancer", async () => {
  for (const index of balancerIds.keys()) await becomeHealthy(index, names);
  const { compute, loadBalancers, dns, securityGroups } = cloud;
  const survey = async () => {
    await cloud.describe();
    const lists = [compute.listPorts, compute.listServers, loadBalancers.list, dns.list, securityGroups.list];
    expect((await Promise.all(lists.map((list) => list(fleet)))).map(({ length }) => length)).toEqual([6, 4, 2, 0, 0]);
  };
  // Octavia writes a heartbeat's members first, and the load balancer's own status last.
  const calls = await until("the last heartbeat to be taken in", async () => {
    const made = await gateway.during(survey);
    return !made.some(({ call }) => /members|flavors/.test(call)) && made;
  });
  // Further pages come of this cloud's tiny page size.
  const lists = calls.filter(({ call }) => !call.includes("marker=")).map(({ call }) => /([\w-]+)\?/.exec(call)?.[1]);
  expect(lists.sort()).toEqual([
    ...["detail", "floatingips", "floatingips", "loadbalancers", "ports", "ports"],
    ...["recordsets", "security-groups", "security-groups"],
  ]);
});

test("a hundred machines that ask at once share three calls to Nova, and each gets its own answer", async () => {
  const owners = Array.from({ length: 100 }, (_, index) => `s${index}`);
  const calls = await gateway.during(async () => {
    const found = await Promise.all(owners.map((owner) => cloud.compute.listServers(ownedBy(owner))));
    expect(found.map((servers) => servers.map(({ tags }) => tags.owner))).toEqual(
      owners.map((owner, index) => (index < 4 ? [owner] : [])),
    );
  });
  // Neutron is asked about those that Nova does not list, in batches too.
  expect(calls.filter(({ call }) => call.includes("/compute/"))).toHaveLength(3);
  expect(calls.length).toBeLessThan(9);
});

test("makes no more calls a second than the Provider allows", async () => {
  const slow = project.connect({ entry: gateway.entry(project.auth), openstack: { callsPerSecond: 2 } });
  const start = performance.now();
  const calls = await gateway.during(() =>
    Promise.all(["a", "b", "c", "d", "e", "f"].map((id) => slow.securityGroups.delete(id))),
  );
  expect(calls).toHaveLength(7);
  for (const [index, { at }] of calls.entries()) expect(at - start).toBeGreaterThan(index * 500 - 20);
});
