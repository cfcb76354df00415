import { BlockList } from "node:net";
import fc from "fast-check";
import { expect, test } from "vitest";
import { selects } from "../../kube/objects/selector.js";
import { podEndpoints, podFacts } from "./endpoints.js";
import { resolveIsolation } from "./policy.js";
import { ruleset } from "./ruleset.js";

const self = {
  name: "self",
  address: "192.0.2.1",
  range: "10.244.0.0/24",
  gateway: "10.244.0.0",
  router: "10.244.0.1",
};

function within(cidr: string, address: string) {
  const list = new BlockList();
  list.addSubnet(cidr.split("/")[0], Number(cidr.split("/")[1]));
  return list.check(address);
}

/** The rule as Kubernetes states it, for one connection, with nothing worked out ahead. */
function isAllowed({ policies, namespaces }, direction, { from, to, protocol, port }) {
  const [subject, other, side] = direction === "ingress" ? [to, from, "from"] : [from, to, "to"];
  const isPeer = ({ ipBlock, namespaceSelector, podSelector }, home) => {
    if (ipBlock)
      return within(ipBlock.cidr, other.address) && !ipBlock.except.some((hole) => within(hole, other.address));
    if (!other.namespace || !selects(podSelector ?? {}, other.labels)) return false;
    return namespaceSelector ? selects(namespaceSelector, namespaces.get(other.namespace)) : other.namespace === home;
  };
  const isPort = (asked) => {
    if ((asked.protocol ?? "TCP").toLowerCase() !== protocol) return false;
    if (typeof asked.port !== "string")
      return !asked.port || (asked.port <= port && port <= (asked.endPort ?? asked.port));
    return to.ports.some((its) => its.name === asked.port && its.protocol === protocol && its.port === port);
  };
  const anyOr = (list, predicate) => !list?.length || list.some(predicate);
  const binding = policies.filter(
    ({ metadata, spec }) =>
      metadata.namespace === subject.namespace &&
      spec.policyTypes.some((type) => type.toLowerCase() === direction) &&
      selects(spec.podSelector, subject.labels),
  );
  return anyOr(binding, ({ metadata, spec }) =>
    spec[direction].some(
      (rule) => anyOr(rule[side], (peer) => isPeer(peer, metadata.namespace)) && anyOr(rule.ports, isPort),
    ),
  );
}

function passes(isolation, direction, { from, to, protocol, port }) {
  const [own, other] = direction === "ingress" ? [to.address, from.address] : [from.address, to.address];
  const policies = isolation?.pods.find(({ address }) => address === own).policies ?? [];
  const lets = ({ peers, ports }) =>
    (!peers ||
      peers.addresses.includes(other) ||
      peers.blocks.some(({ range, except }) => within(range, other) && !except.some((hole) => within(hole, other)))) &&
    (!ports ||
      ports.ranges.some((range) => range.protocol === protocol && range.first <= port && port <= range.last) ||
      ports.named.some((named) => named.address === to.address && named.protocol === protocol && named.port === port));
  return policies.length === 0 || policies.some((index) => isolation.policies[index].some(lets));
}

const some = <T>(item: fc.Arbitrary<T>) => fc.array(item, { maxLength: 2 });
const optional = (fields) => fc.record(fields, { requiredKeys: [] });
const namespace = fc.constantFrom("a", "b");
const labels = optional({ x: fc.constantFrom("1", "2") });
const selector = fc.oneof(
  fc.record({ matchLabels: labels }),
  fc.record({
    matchExpressions: some(
      fc.record({ key: fc.constant("x"), operator: fc.constantFrom("In", "NotIn"), values: fc.constant(["1"]) }),
    ),
  }),
);
const cidr = fc.constantFrom("0.0.0.0/0", "10.244.0.0/16", "10.244.0.3/31", "198.51.100.7/24");
const peer = fc.oneof(
  fc.record({ ipBlock: fc.record({ cidr, except: some(cidr) }) }),
  fc.record({ podSelector: selector }),
  fc.record({ namespaceSelector: selector, podSelector: selector }, { requiredKeys: ["namespaceSelector"] }),
);
const port = fc
  .tuple(
    optional({ protocol: fc.constantFrom("TCP", "UDP", "SCTP") }),
    fc.constantFrom({}, { port: 80 }, { port: 81, endPort: 82 }, { port: "web" }),
  )
  .map(([a, b]) => ({ ...a, ...b }));
const policy = fc.record({
  metadata: fc.record({ namespace }),
  spec: fc.record({
    podSelector: selector,
    policyTypes: fc.subarray(["Ingress", "Egress"], { minLength: 1 }),
    ingress: some(optional({ from: some(peer), ports: some(port) })),
    egress: some(optional({ to: some(peer), ports: some(port) })),
  }),
});
const namedPort = fc.record({
  name: fc.constant("web"),
  protocol: fc.constantFrom("tcp", "udp"),
  port: fc.constantFrom(80, 81),
});
const world = fc.record({
  policies: fc.array(policy, { maxLength: 3 }),
  namespaces: fc.tuple(labels, labels).map(([a, b]) => new Map(Object.entries({ a, b }))),
  pods: fc
    .array(fc.record({ namespace, labels, ports: some(namedPort), place: fc.constantFrom("local", "remote") }), {
      minLength: 2,
      maxLength: 4,
    })
    .map((pods) => pods.map((pod, index) => ({ ...pod, address: `10.244.0.${index + 2}` }))),
});

test("the plan lets through exactly what the policies allow", () => {
  const verdicts = new Set();
  const property = fc.property(world, fc.constantFrom("ingress", "egress"), (world, direction) => {
    const isolation = resolveIsolation(world, direction);
    const services = ["tcp", "udp", "sctp"].flatMap((protocol) => [80, 81, 83].map((port) => ({ protocol, port })));
    const connections = world.pods
      .filter(({ place }) => place === "local")
      .flatMap((own) =>
        [...world.pods, { address: "198.51.100.1", ports: [] }].map((other) =>
          direction === "ingress" ? { from: other, to: own } : { from: own, to: other },
        ),
      )
      .flatMap((ends) => services.map((service) => ({ ...ends, ...service })));
    for (const it of connections) verdicts.add(isAllowed(world, direction, it));
    expect(connections.filter((it) => passes(isolation, direction, it) !== isAllowed(world, direction, it))).toEqual(
      [],
    );
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
  expect(verdicts).toEqual(new Set([true, false]));
});

const pod = { namespace: "a", address: "10.244.0.2", place: "local", ports: [] };
const withBlock = (ipBlock) => ({
  policies: [
    {
      metadata: { namespace: "a" },
      spec: { podSelector: {}, policyTypes: ["Egress"], egress: [{ to: [{ ipBlock }] }] },
    },
  ],
  pods: [pod],
  namespaces: new Map(),
});

test.each([
  [{ cidr: "010.1.2.3/12" }, [{ range: "10.0.0.0/12", except: [] }]],
  [{ cidr: "10.0.0.0/8", except: ["10.9.9.9/32"] }, [{ range: "10.0.0.0/8", except: ["10.9.9.9/32"] }]],
  [{ cidr: "::/0" }, []],
  [{ cidr: "10.0.0.0/8", except: ["::ffff:10.1.0.0/112"] }, []],
])("the block %j means %j", (ipBlock, blocks) => {
  expect(resolveIsolation(withBlock(ipBlock), "egress").policies[0][0].peers.blocks).toEqual(blocks);
});

test("no text of a user's reaches the rules", () => {
  const rulesFor = (cidr: string) => {
    const egress = resolveIsolation(withBlock({ cidr }), "egress");
    return ruleset({ self, peers: [], podRange: "10.244.0.0/16", metadataAddress: "198.51.100.254", egress });
  };
  expect(rulesFor("10.0.0.0/8")).toContain("10.0.0.0/8");
  expect(rulesFor("10.0.0.0/8 accept; injected")).not.toContain("injected");
});

const claimant = (uid: string, minute: number, metadata = {}) =>
  podFacts({
    metadata: { uid, namespace: uid, creationTimestamp: `2030-01-01T12:0${minute}:00Z`, ...metadata },
    spec: { nodeName: "self" },
    status: { podIP: "10.244.0.2" },
  });

test.each([
  ["the newer pod", [claimant("new", 2), claimant("old", 1)], {}, ["new"]],
  ["the pod that stays", [claimant("going", 2, { deletionTimestamp: "now" }), claimant("old", 1)], {}, ["old"]],
  ["the pod that the runtime names", [claimant("new", 2), claimant("old", 1)], { "10.244.0.2": "old" }, ["old"]],
  ["nobody, if the runtime names a pod not yet seen", [claimant("old", 1)], { "10.244.0.2": "unseen" }, []],
])("an address that is claimed twice goes to %s", (_, pods, attachments, holders) => {
  const endpoints = podEndpoints(pods, self, [], new Map(Object.entries(attachments)));
  expect(endpoints.map(({ namespace }) => namespace)).toEqual(holders);
});

test("a rule for port 1053 reaches the cluster's DNS on port 53, and no other pod or port", () => {
  const dns = { name: "dns", protocol: "udp", port: 53 };
  const pod = (address, namespace, app, ports = [dns]) => {
    return { address, namespace, labels: { "k8s-app": app }, ports, place: "local" };
  };
  const pods = [
    pod("10.244.0.2", "kube-system", "kube-dns", [dns, { name: "metrics", protocol: "udp", port: 9153 }]),
    pod("10.244.0.3", "kube-system", "other"),
    pod("10.244.0.4", "shop", "kube-dns"),
  ];
  const spec = { podSelector: {}, policyTypes: ["Egress"], egress: [{ ports: [{ port: 1053, protocol: "UDP" }] }] };
  const world = { pods, namespaces: new Map(), policies: [{ metadata: { namespace: "shop" }, spec }] };
  expect(resolveIsolation(world, "egress").policies[0][0].ports).toEqual({
    ranges: [{ protocol: "udp", first: 1053, last: 1053 }],
    named: [{ address: "10.244.0.2", protocol: "udp", port: 53 }],
  });
});
