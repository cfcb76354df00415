// What src/providers/drivers.ts promises, as tests that know nothing of the provider.
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { afterAll, expect, test } from "vitest";
import {
  type Appliance,
  type BalancerSettings,
  type Cloud,
  CloudError,
  type Network,
  type Rule,
} from "../../src/providers/drivers.js";
import { waitFor } from "../../src/time.js";

interface Patience {
  /** How long a server or load balancer may take to reach a state, and how often to look. */
  timeoutMs?: number;
  intervalMs?: number;
}

export interface BalancerSubject extends Patience {
  cloud: Appliance;
  /** Two addresses that may be members, and at which nothing answers. */
  memberAddresses(): Promise<string[]>;
}

export interface ContractSubject extends Patience {
  cloud: Cloud;
  image: string;
  flavor: string;
}

/** The kind of CloudError that a call fails with. */
export async function refusal(call: Promise<unknown>): Promise<string> {
  return call.then(
    () => "accepted",
    (error) => (error instanceof CloudError ? error.kind : `not a CloudError: ${error}`),
  );
}

const inOrder = <T>(items: T[], key: (item: T) => unknown) =>
  items.toSorted((a, b) => String(key(a)).localeCompare(String(key(b))));

/** What both halves use. Whatever is made under `freshTags` is deleted after the tests. */
function workbench(subject: () => Patience & { cloud: Appliance & Partial<Cloud> }) {
  const run = { "sendan.dev/contract": randomUUID() };
  const until = <T>(what: string, probe: () => Promise<T>) => {
    const { timeoutMs = 60_000, intervalMs } = subject();
    return waitFor(what, probe, { timeoutMs, intervalMs });
  };
  const gone = (list: () => Promise<unknown[]>) => until("the deletion", async () => (await list()).length === 0);
  const insist = (call: () => Promise<unknown>) => until("the cloud to accept", () => call().then(() => true));

  afterAll(async () => {
    const { compute, loadBalancers, dns, securityGroups } = subject().cloud;
    const servers = async () => (await compute.listServers?.(run)) ?? [];
    for (const { id } of (await dns?.list(run)) ?? []) await dns.delete(id);
    for (const { id } of await loadBalancers.list(run)) await insist(() => loadBalancers.delete(id));
    for (const { id } of await servers()) await compute.deleteServer(id);
    await gone(async () => [...(await loadBalancers.list(run)), ...(await servers())]);
    for (const { id } of await compute.listPorts(run)) await insist(() => compute.deletePort(id));
    for (const { id } of (await securityGroups?.list(run)) ?? []) await insist(() => securityGroups.delete(id));
  });
  return { freshTags: () => ({ ...run, "sendan.dev/owner": randomUUID() }), until, gone };
}

/** The half that an appliance keeps too: addresses and load balancers. */
export function balancerContract(subject: () => BalancerSubject): void {
  const { freshTags, until, gone } = workbench(subject);
  const cloud = () => subject().cloud;
  const newPort = (network: Network, tags = freshTags()) => cloud().compute.createPort({ name: "port", tags, network });
  const settings: BalancerSettings = {
    listeners: [{ port: 443, memberPort: 30443, proxyProtocol: false }],
    allowedSources: ["0.0.0.0/0"],
    healthCheck: { protocol: "http", port: 8080, path: "/healthz" },
    closeUnhealthy: true,
  };
  const active = (tags: Record<string, string>) =>
    until("an active balancer", async () => (await cloud().loadBalancers.list(tags)).find((b) => b.state === "active"));
  const settingsOf = ({ listeners, allowedSources, healthCheck, closeUnhealthy }: BalancerSettings) => ({
    listeners: inOrder(listeners, ({ port }) => port),
    allowedSources: allowedSources.toSorted(),
    healthCheck,
    closeUnhealthy,
  });

  test("gives ports made at once different addresses", async () => {
    const networks = ["front", "back", "front", "back", "back", "back"] as const;
    const ports = await Promise.all(networks.map((network) => newPort(network)));
    expect(new Set(ports.map(({ address }) => address)).size).toBe(networks.length);
  });

  test("lists only what carries all of the tags", async () => {
    const tags = freshTags();
    const etcd = await newPort("back", { ...tags, role: "etcd" });
    await newPort("back", { ...tags, role: "worker" });
    expect(await cloud().compute.listPorts(tags)).toHaveLength(2);
    expect(await cloud().compute.listPorts({ ...tags, role: "etcd" })).toEqual([etcd]);
    expect(await cloud().compute.listPorts({ ...tags, absent: "x" })).toEqual([]);
  });

  test("gives an address that is asked for, once it is free", async () => {
    const { id, address } = await newPort("front");
    const again = { name: "again", tags: freshTags(), network: "front" as const, address };
    expect(await refusal(cloud().compute.createPort(again))).toBe("conflict");
    await cloud().compute.deletePort(id);
    expect((await cloud().compute.createPort(again)).address).toBe(address);
    expect(await refusal(cloud().compute.deletePort(id))).toBe("accepted");
  });

  test("keeps a load balancer's members, and its port outlives it", async () => {
    const { compute, loadBalancers } = cloud();
    const tags = freshTags();
    const [port, [one, two]] = [await newPort("back"), await subject().memberAddresses()];
    const request = { name: "contract", tags, portId: port.id, ...settings, allowedSources: [] };
    const { id } = await loadBalancers.create(request);
    await until("its listener", async () => {
      const same = isDeepStrictEqual(settingsOf(await active(tags)), settingsOf(request));
      return same || loadBalancers.configure(id, settingsOf(request));
    });
    expect(await active(tags)).toMatchObject({ id, ...request, members: [] });
    expect(await refusal(compute.deletePort(port.id))).toBe("conflict");

    // No server stands behind these addresses, so they never pass a check.
    const first = { name: "one", address: one, draining: false };
    const second = { name: "two", address: two, draining: false };
    for (const members of [[first], [{ ...first, draining: true }, second], [second], []]) {
      await loadBalancers.setMembers(id, members);
      const listed = inOrder((await active(tags)).members, ({ name }) => name);
      expect(listed).toEqual(members.map((member) => ({ ...member, healthy: false })));
    }

    await loadBalancers.delete(id);
    await gone(() => loadBalancers.list(tags));
    expect(await refusal(loadBalancers.delete(id))).toBe("accepted");
    expect(await refusal(loadBalancers.setMembers(id, []))).toBe("not-found");
    expect(await refusal(loadBalancers.configure(id, settings))).toBe("not-found");
    await loadBalancers.create(request);
    expect((await active(tags)).portId).toBe(port.id);
  });

  test("changes a load balancer's listeners, sources and check at the same address", async () => {
    const { loadBalancers } = cloud();
    const tags = freshTags();
    const [port, [address]] = [await newPort("front"), await subject().memberAddresses()];
    const { id } = await loadBalancers.create({ name: "contract", tags, portId: port.id, ...settings });
    const members = [{ name: "one", address, draining: false }];
    const added = { port: 80, memberPort: 30080, proxyProtocol: true };
    const changes: Partial<BalancerSettings>[] = [
      {},
      { listeners: [added, ...settings.listeners], allowedSources: ["192.0.2.0/24", "198.51.100.7/32"] },
      { listeners: [{ ...added, memberPort: 30081 }], healthCheck: { ...settings.healthCheck, port: 8081 } },
    ];
    for (const change of changes) {
      const wanted = settingsOf({ ...settings, ...change });
      // As the controller does: one call at a time, for as long as something differs.
      await until("the settings and the member", async () => {
        const listed = await active(tags);
        if (!isDeepStrictEqual(settingsOf(listed), wanted)) return loadBalancers.configure(id, wanted);
        return listed.members[0]?.name === "one" || loadBalancers.setMembers(id, members);
      });
      expect(await loadBalancers.list(tags)).toMatchObject([{ id, portId: port.id, members }]);
    }
  });
}

/** Declares all the tests. `subject` is asked when they run, so that a `beforeAll` can make the cloud. */
export function cloudContract(subject: () => ContractSubject): void {
  const { freshTags, until, gone } = workbench(subject);
  const cloud = () => subject().cloud;
  const newGroup = (tags = freshTags()) => cloud().securityGroups.create({ name: "contract", tags });
  let sharedGroup: ReturnType<typeof newGroup>;
  async function machinePort(tags = freshTags()) {
    sharedGroup ??= newGroup();
    return cloud().compute.createPort({ name: "port", tags, network: "back", groups: [(await sharedGroup).id] });
  }
  const serverOn = (portId: string, tags = freshTags()) => {
    const { image, flavor } = subject();
    const antiAffinityGroup = `contract-${tags["sendan.dev/contract"]}`;
    return {
      name: "contract",
      tags,
      portId,
      image,
      flavor,
      antiAffinityGroup,
      userData: "#cloud-config\nruncmd: []\n",
    };
  };
  const serverBecomes = (state: string, tags: Record<string, string>) =>
    until(`a ${state} server`, async () => (await cloud().compute.listServers(tags)).find((s) => s.state === state));

  balancerContract(() => ({
    ...subject(),
    memberAddresses: async () => [(await machinePort()).address, (await machinePort()).address],
  }));

  test("describes the same project each time, with its flavors, images and ranges", async () => {
    const facts = await cloud().describe();
    expect(facts.project).not.toBe("");
    expect((await cloud().describe()).project).toBe(facts.project);
    expect(facts.flavors.find(({ name }) => name === subject().flavor)?.memoryMiB).toBeGreaterThan(0);
    expect(facts.images.map(({ name }) => name)).toContain(subject().image);
    expect(facts.ranges.length).toBeGreaterThan(0);
  });

  test("takes a server from creation to deletion, and its port outlives it", async () => {
    const { compute } = cloud();
    const tags = freshTags();
    const port = await machinePort(tags);
    const { id } = await compute.createServer(serverOn(port.id, tags));
    expect(await compute.listServers(tags)).toMatchObject([{ id, name: "contract", tags, portId: port.id }]);
    expect(await refusal(compute.createServer(serverOn(port.id)))).toBe("conflict");
    expect(await refusal(compute.deletePort(port.id))).toBe("conflict");
    await serverBecomes("running", tags);

    await compute.stopServer(id, { force: false });
    await serverBecomes("stopped", tags);
    expect(await refusal(compute.stopServer(id, { force: true }))).toBe("accepted");
    await compute.startServer(id);
    await serverBecomes("running", tags);
    expect(await refusal(compute.startServer(id))).toBe("accepted");

    await compute.deleteServer(id);
    await gone(() => compute.listServers(tags));
    expect(await refusal(compute.deleteServer(id))).toBe("accepted");
    expect(await compute.listPorts(tags)).toEqual([port]);

    const next = await compute.createServer(serverOn(port.id, tags));
    await serverBecomes("running", tags);
    await compute.stopServer(next.id, { force: true });
    await serverBecomes("stopped", tags);
  });

  test("deletes a server that is still starting", async () => {
    const tags = freshTags();
    const port = await machinePort();
    await cloud().compute.deleteServer((await cloud().compute.createServer(serverOn(port.id, tags))).id);
    await gone(() => cloud().compute.listServers(tags));
    expect(await refusal(cloud().compute.deletePort(port.id))).toBe("accepted");
  });

  test.each(["flavor", "image"])("refuses a server with an unknown %s, and makes nothing", async (field) => {
    const request = { ...serverOn((await machinePort()).id), [field]: "no-such-thing" };
    expect(await refusal(cloud().compute.createServer(request))).toBe("invalid");
    expect(await cloud().compute.listServers(request.tags)).toEqual([]);
  });

  test("lists a security group's rules as they were last set", async () => {
    const { securityGroups } = cloud();
    const tags = freshTags();
    const [group, other] = [await newGroup(tags), await newGroup()];
    expect(await securityGroups.list(tags)).toEqual([{ id: group.id, name: "contract", tags, rules: [] }]);
    const tcp = (from: Rule["from"], first: number, last = first): Rule => ({
      from,
      protocol: "tcp",
      ports: { first, last },
    });
    const staying: Rule[] = [{ from: { group: group.id }, protocol: "udp" }, tcp("balancers", 30000, 32767)];
    const ofOther: Rule = { from: { group: other.id }, protocol: "icmp" };
    const rulesAre = async (rules: Rule[]) => {
      const [listed] = await securityGroups.list(tags);
      expect(listed.rules).toHaveLength(rules.length);
      expect(listed.rules).toEqual(expect.arrayContaining(rules));
    };
    for (const rules of [
      [...staying, tcp("manager", 6443), tcp("administrators", 22)],
      [...staying, tcp({ range: "192.0.2.0/24" }, 80), ofOther],
    ]) {
      await securityGroups.setRules(group.id, rules);
      await rulesAre(rules);
    }
    await securityGroups.delete(other.id);
    await rulesAre([...staying, tcp({ range: "192.0.2.0/24" }, 80)]);
    expect(await refusal(securityGroups.setRules(other.id, staying))).toBe("not-found");
  });

  test("keeps a security group for as long as a port is in it", async () => {
    const { compute, securityGroups } = cloud();
    const tags = freshTags();
    const [one, two] = [await newGroup(tags), await newGroup(tags)];
    const port = await compute.createPort({ name: "port", tags, network: "back", groups: [one.id] });
    expect(port.groups).toEqual([one.id]);
    expect(await refusal(securityGroups.delete(one.id))).toBe("conflict");

    await compute.setPortGroups(port.id, [two.id]);
    expect(await compute.listPorts(tags)).toEqual([{ ...port, groups: [two.id] }]);
    await securityGroups.delete(one.id);
    expect(await refusal(securityGroups.delete(one.id))).toBe("accepted");
    expect(await securityGroups.list(tags)).toEqual([two]);

    // A port that came out with no group would be open to all.
    const stray = { name: "port", tags, network: "back" as const, groups: [one.id] };
    expect(await refusal(compute.createPort(stray))).toBe("not-found");
    expect(await compute.listPorts(tags)).toHaveLength(1);
  });

  test("keeps a DNS record with the longest tags that Sendan gives one, which are a Service's", async () => {
    const { dns } = cloud();
    const [installation, cluster] = [randomUUID(), randomUUID()];
    const tags = { installation, cluster, owner: `${cluster}-svc-0123456789ab` };
    const name = `api.c${cluster.slice(0, 8)}.${(await cloud().describe()).domain}`;
    const made = await dns.create({ name, tags, address: (await machinePort()).address });
    for (const by of [{ installation }, tags]) expect(await dns.list(by)).toEqual([{ ...made, tags }]);
    await dns.delete(made.id);
    await gone(() => dns.list(tags));
  });

  test.each(["api", "*"])("keeps one DNS record for the name %s", async (label) => {
    const { dns } = cloud();
    const name = `${label}.c${randomUUID().slice(0, 8)}.${(await cloud().describe()).domain}`;
    const request = { name, tags: freshTags(), address: (await machinePort()).address };
    const { id } = await dns.create(request);
    expect(await dns.list(request.tags)).toEqual([{ ...request, id }]);
    expect(await refusal(dns.create({ ...request, tags: freshTags() }))).toBe("conflict");
    await dns.delete(id);
    await gone(() => dns.list(request.tags));
    expect(await refusal(dns.delete(id))).toBe("accepted");
  });
}
