import { expect, test } from "vitest";
import { dns, stubDomainFlaw } from "./dns.js";

const around = { pods: "10.244.0.0/16", services: "10.96.0.0/16", cloudRanges: ["10.77.0.0/16"] };

test.each([
  ["corp.example", "192.0.2.53"],
  ["corp.local", "192.0.2.53:5353"],
  ["mycluster.local", "10.78.0.1"],
  ["20.10.in-addr.arpa", "192.0.2.53"],
])("serves %s from %s", (zone, server) => {
  const [domain] = dns.parse({ stubDomains: [{ zone, servers: [server] }] }).stubDomains;
  expect(stubDomainFlaw(domain, around)).toBeUndefined();
});

test.each([
  ["cluster.local", "192.0.2.53", "overlaps cluster.local"],
  ["kube-system.svc.cluster.local", "192.0.2.53", "overlaps cluster.local"],
  ["local", "192.0.2.53", "overlaps cluster.local"],
  ["arpa", "192.0.2.53", "own addresses"],
  ["10.in-addr.arpa", "192.0.2.53", "own addresses, 10.244.0.0/16"],
  ["10.0.96.10.in-addr.arpa", "192.0.2.53", "own addresses, 10.96.0.0/16"],
  ["corp.example", "169.254.169.254", "metadata"],
  ["corp.example", "100.100.100.200:80", "metadata"],
  ["corp.example", "127.0.0.53", "loopback"],
  ["corp.example", "0.0.0.0:8080", "reserved"],
  ["corp.example", "10.77.128.5:2379", "is in 10.77.0.0/16"],
  ["corp.example", "10.77.0.1", "is in 10.77.0.0/16"],
  ["corp.example", "10.96.0.10", "is in 10.96.0.0/16"],
  ["corp.example", "10.244.1.2", "is in 10.244.0.0/16"],
  ["corp.example", "192.0.2.53:65589", "above 65535"],
])("refuses %s from %s", (zone, server, cause) => {
  expect(stubDomainFlaw({ zone, servers: ["192.0.2.1", server] }, around)).toContain(cause);
});

test.each([
  [".", "192.0.2.53"],
  ["Cluster.Local", "192.0.2.53"],
  ["cluster.local.", "192.0.2.53"],
  ["a.example\nimport /etc/passwd", "192.0.2.53"],
  ["a.example cluster.local", "192.0.2.53"],
  ["{$HOME}", "192.0.2.53"],
  ["a.example", "/etc/resolv.conf"],
  ["a.example", "0177.0.0.1"],
  ["a.example", "::ffff:127.0.0.1"],
  ["a.example", "192.0.2.53 {\n"],
  ["a.example", "10.77.0.1:053"],
])("the schema has no room for the zone %j with the server %j", (zone, server) => {
  expect(dns.safeParse({ stubDomains: [{ zone, servers: [server] }] }).success).toBe(false);
});
