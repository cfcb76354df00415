import { expect, test } from "vitest";
import { clusterWith, gist, now } from "../../../test/support/decisions.js";
import { wantedSpec, whyUnsupported } from "../../domain/services/request.js";
import { supportingObjects } from "../hosted/supporting-objects.js";
import { answerTo, statusUpdate } from "./answer.js";
import { decide } from "./decide.js";

const cluster = clusterWith();
const http = { port: 80, nodePort: 30080 };
const dns = { port: 53, nodePort: 30053, protocol: "UDP" };
const serviceOf = (spec = {}, metadata = {}) => ({
  metadata: { name: "web", namespace: "shop", ...metadata },
  spec: { type: "LoadBalancer", ports: [http], ...spec },
});
const web = serviceOf();
const balancerOf = (service, name = "service-1", metadata = {}) => ({
  metadata: { name, ...metadata },
  spec: wantedSpec(cluster, service),
  status: { address: "192.0.2.1", members: [] },
});
const elsewhere = (name) => ({ metadata: { name }, spec: { cluster: "other", id: name } });
const deleting = { deletionTimestamp: "2030-01-01T00:00:00Z" };
const told = (service, balancer) => statusUpdate(service, answerTo(service, balancer), now).service;

test.each([
  [{ ports: [http, dns] }, "port 53 is UDP"],
  [{ ports: [{ port: 80 }] }, "allocateLoadBalancerNodePorts"],
  [{ ports: Array(51).fill(http) }, "51 ports"],
  [{ loadBalancerSourceRanges: Array.from({ length: 101 }, (_, index) => `10.0.${index}.0/24`) }, "101 source ranges"],
  [{ loadBalancerIP: "192.0.2.9" }, "loadBalancerIP"],
  [{ sessionAffinity: "ClientIP" }, "sessionAffinity"],
])("refusal %# names its cause", (spec, cause) => {
  expect(whyUnsupported(serviceOf(spec))).toContain(cause);
});

const annotated = (ranges) => ({ annotations: { "service.beta.kubernetes.io/load-balancer-source-ranges": ranges } });
test.each([
  [[], {}, ["0.0.0.0/0"]],
  [[" 10.1.2.3/8", "10.0.0.0/8", "192.0.2.77/26", "192.0.2.7/32"], {}, ["10.0.0.0/8", "192.0.2.64/26", "192.0.2.7/32"]],
  [["2001:db8::/32"], {}, []],
  [[], annotated("10.0.0.0/8, 172.16.0.0/12"), ["10.0.0.0/8", "172.16.0.0/12"]],
  [["192.0.2.0/24"], annotated("10.0.0.0/8"), ["192.0.2.0/24"]],
])("the source ranges %j with %j let in %j", (loadBalancerSourceRanges, metadata, allowed) => {
  expect(wantedSpec(cluster, serviceOf({ loadBalancerSourceRanges }, metadata)).allowedSources).toEqual(allowed);
});

const marked = (line: string, spec = {}) => serviceOf(spec, { annotations: Object.fromEntries([line.split("=")]) });
const beta = "service.beta.kubernetes.io";

test.each([
  `${beta}/openstack-internal-load-balancer=true`,
  `${beta}/aws-load-balancer-internal=0.0.0.0/0`,
  `${beta}/aws-load-balancer-scheme=internal`,
  `${beta}/azure-load-balancer-internal=True`,
  `${beta}/alibaba-cloud-loadbalancer-address-type=intranet`,
  "networking.gke.io/load-balancer-type=Internal",
  "cloud.google.com/load-balancer-type=internal",
  "load-balancer.hetzner.cloud/disable-public-network=true",
])("%s gives up a public load balancer for one on the back network, for the tenant's machines", (line) => {
  const { network, allowedSources, allowedMachines } = wantedSpec(cluster, marked(line));
  expect([network, allowedSources, allowedMachines]).toEqual(["back", [], { namespace: cluster.metadata.namespace }]);
  const seen = { now, cluster, services: [marked(line)], balancers: [balancerOf(web)] };
  expect(gist(decide(seen))).toBe("release-load-balancer");
  const named = wantedSpec(cluster, marked(line, { loadBalancerSourceRanges: ["10.0.0.0/8"] }));
  expect([named.network, named.allowedSources, named.allowedMachines]).toEqual(["back", ["10.0.0.0/8"], undefined]);
});

test.each([
  `${beta}/openstack-internal-load-balancer=false`,
  `${beta}/aws-load-balancer-scheme=internet-facing`,
  "external-dns.alpha.kubernetes.io/internal-hostname=web.test",
  "sendan.dev/api-for=other/cluster",
])("%s changes nothing", (line) => {
  expect(wantedSpec(cluster, marked(line))).toEqual(wantedSpec(cluster, web));
});

test.each([`${beta}/azure-allowed-ip-ranges=10.0.0.0/8`, `${beta}/aws-load-balancer-security-groups=sg-1`])(
  "%s is refused, and closes a load balancer that is there",
  (line) => {
    expect(whyUnsupported(marked(line))).toContain("Use loadBalancerSourceRanges");
    expect(wantedSpec(cluster, marked(line)).allowedSources).toEqual([]);
  },
);

test("a hosted API's source ranges reach its host's load balancer, with its own machines", () => {
  const guest = clusterWith({ api: { sourceRanges: ["192.0.2.0/24"] } });
  const [{ metadata: home }, api] = supportingObjects(guest);
  expect(wantedSpec(cluster, { ...api, metadata: { ...api.metadata, namespace: home.name } })).toMatchObject({
    allowedSources: ["192.0.2.0/24"],
    allowedMachines: { namespace: guest.metadata.namespace, cluster: guest.metadata.name },
  });
});

test.each([
  [{}, 10256, false],
  [{ externalTrafficPolicy: "Local", healthCheckNodePort: 31000 }, 31000, true],
])("with %j, workers are checked at port %i", (spec, port, onlyLocalPods) => {
  expect(wantedSpec(cluster, serviceOf(spec))).toMatchObject({ healthCheck: { port }, service: { onlyLocalPods } });
});

test.each([
  ["a new Service", [web], [], undefined, "request-load-balancer"],
  ["one of Sendan's class", [serviceOf({ loadBalancerClass: "sendan.dev/provider" })], [], 1, "request-load-balancer"],
  ["one of another class", [serviceOf({ loadBalancerClass: "other.test/lb" })], [], 1, "report"],
  ["one with a UDP port", [serviceOf({ ports: [http, dns] })], [], 1, "report"],
  ["a quota of none", [web], [], 0, "report"],
  ["a quota that another cluster has taken", [web], [elsewhere("service-1")], 1, "report"],
  ["a lowered quota", [told(web, balancerOf(web))], [balancerOf(web)], 0, "Ready"],
  ["a changed port", [serviceOf({ ports: [{ ...http, port: 81 }] })], [balancerOf(web)], 1, "update-load-balancer"],
  ["an added UDP port", [serviceOf({ ports: [http, dns] })], [balancerOf(web)], 1, "report"],
  ["nothing left but UDP", [serviceOf({ ports: [dns] })], [balancerOf(web)], 1, "release-load-balancer"],
  ["a changed type", [serviceOf({ type: "NodePort" })], [balancerOf(web)], 1, "release-load-balancer"],
  ["a deleted Service", [], [balancerOf(web), elsewhere("service-2")], 9, "release-load-balancer"],
  ["two for one Service", [web], [balancerOf(web), balancerOf(web, "service-2")], 9, "release-load-balancer"],
  ["its last one still going", [told(web)], [balancerOf(web, "service-1", deleting)], 9, "Ready"],
])("with %s, the decision fits", (_, services, balancers, quota, expected) => {
  expect(gist(decide({ now, cluster, services, balancers, quota }))).toBe(expected);
});

test("a new load balancer takes the tenant's lowest free number", () => {
  const balancers = [elsewhere("service-1"), elsewhere("service-3")];
  expect(decide({ now, cluster, services: [web], balancers }).steps[0].balancer.metadata.name).toBe("service-2");
});

const failing = { conditions: [{ type: "Reconciling", status: "True", reason: "Retrying", message: "no address" }] };
test.each([
  [{ address: "192.0.2.1" }, "Pending", [], undefined],
  [{ address: "192.0.2.1", members: [] }, "Ready", [{ ip: "192.0.2.1", ipMode: "Proxy" }], "Normal"],
  [failing, "ProviderError", [], "Warning"],
])("a load balancer at %j is told once, as %s", (status, reason, ingress, eventType) => {
  const balancer = { ...balancerOf(web), status };
  const { service, event } = statusUpdate(web, answerTo(web, balancer), now);
  expect(service.status).toMatchObject({ conditions: [{ reason }], loadBalancer: { ingress } });
  expect(event?.type).toBe(eventType);
  expect(statusUpdate(service, answerTo(service, balancer), now)).toBeUndefined();
});

test("another class's address is left as it is, and a Service that changes its type loses the condition", () => {
  const loadBalancer = { ingress: [{ ip: "198.51.100.1" }] };
  const foreign = told({ ...serviceOf({ loadBalancerClass: "other.test/lb" }), status: { loadBalancer } });
  expect(foreign.status).toMatchObject({ loadBalancer, conditions: [{ reason: "OtherClass" }] });
  expect(told({ ...told(web, balancerOf(web)), spec: { type: "ClusterIP" } }).status.conditions).toEqual([]);
});
