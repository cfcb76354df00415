import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { HostOwners } from "./admission/hosts.js";
import { addressesToWrite, isOurs, oldestFirst } from "./classes.js";
import { backendLines } from "./config.js";
import { usableEndpoints } from "./endpoints.js";
import { normalPath, routing } from "./routes.js";

const to = (name: string) => ({ service: { name, port: { number: 80 } } });
const rule = (host: string | undefined, service: string, path = "/", pathType = "Prefix") => ({
  host,
  http: { paths: [{ path, pathType, backend: to(service) }] },
});
const ingress = (name: string, spec: object, day = 1) => ({
  metadata: { name, namespace: "default", creationTimestamp: `2026-01-0${day}T00:00:00Z` },
  spec,
});
const route = (ingresses) => routing(ingresses, new HostOwners(ingresses, new Map()));
const table = (...ingresses) =>
  Object.fromEntries(
    [...route(oldestFirst(ingresses)).patterns].map(([pattern, target]) => [pattern, target?.service.name ?? 404]),
  );

describe("routes", () => {
  test.each([
    ["Prefix", "/a", { "/": 404, "/a/": "web" }],
    ["Prefix", "/a/", { "/": 404, "/a/": "web" }],
    ["ImplementationSpecific", "", { "/": "web" }],
    ["Exact", "/a", { "/": 404, "/a": "web", "/a/": 404 }],
    ["Exact", "/a/", { "/": 404, "/a": 404, "/a/": "web", "/a/*": 404 }],
    ["Exact", "/", { "/": "web", "/*": 404 }],
  ])("%s %j becomes %j", (pathType, path, expected) => {
    expect(table(ingress("i", { rules: [rule(undefined, "web", path, pathType)] }))).toEqual(expected);
  });

  test("the oldest Ingress wins a conflict, and the loser keeps its other paths", () => {
    const newer = ingress("a", { rules: [rule("h", "newer", "/x/"), rule("h", "newer", "/y")] }, 2);
    const older = ingress("b", { rules: [rule("h", "older", "/x")] });
    expect(table(newer, older)).toMatchObject({ "h/x/": "older", "h/y/": "newer" });
    expect(route([older, newer]).findings).toMatchObject([
      { ingress: newer, message: expect.stringContaining("older rule") },
    ]);
  });

  test("a default backend serves its own hosts and unknown ones, and other hosts only if it names none", () => {
    const owner = ingress("owner", { defaultBackend: to("own"), rules: [rule("a", "web", "/x")] });
    const other = ingress("other", { rules: [rule("b", "web", "/x")] });
    const general = ingress("general", { defaultBackend: to("general") }, 2);
    expect(table(owner, other)).toMatchObject({ "a/": "own", "b/": 404, "/": "own" });
    expect(table(owner, other, general)).toMatchObject({ "a/": "own", "b/": "general", "/": "general" });
  });

  test.each([
    ["/%7euser/%c3%a9", "/~user/%C3%A9"],
    ["/é 😀", "/%C3%A9%20%F0%9F%98%80"],
    ["/100%", "/100%25"],
    ["/a%3ab", "/a:b"],
    ["/.well-known", "/.well-known"],
    ...["a", "/a;b", "/a?b", "/a#b", "/a*", "/a//b", "/a/%2e%2E/b", "/a/.", "/\ud800"].map((path) => [path, undefined]),
  ])("the path %j is %j to nghttpx", (written, expected) => {
    expect(normalPath(written)).toBe(expected);
  });

  test("refuses a path past the limit", () => {
    expect([1023, 1024].map((length) => normalPath(`/${"a".repeat(length)}`)?.length)).toEqual([1024, undefined]);
  });

  test("no host or path can add a line, a parameter or a second pattern, or take away the catch-all", () => {
    const text = fc.string({ unit: fc.constantFrom(..."a/.*:;%3A\n\r\0 =é😀", "%3B", "%0A", "%2A"), maxLength: 8 });
    const rules = fc.array(fc.tuple(fc.oneof(text, fc.constant("a.test")), text, fc.constantFrom("Exact", "Prefix")));
    const property = fc.property(rules, (rows) => {
      const spec = { rules: rows.map(([host, path, type]) => rule(host, "web", `/${path}`, type)) };
      const { patterns } = route([ingress("i", spec)]);
      const lines = backendLines(
        patterns,
        () => [],
        () => "/s",
      ).split("\n");
      expect(lines.pop()).toBe("");
      expect(lines).toHaveLength(patterns.size);
      expect(lines).toContain("backend=unix:/s;/");
      for (const line of lines) expect(line).toMatch(/^backend=unix:\/s;(\*\.)?[a-z0-9.-]*\/[!-9<-~]*$/);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe("endpoints", () => {
  const ports = [
    { name: "quic", port: 80, protocol: "UDP" },
    { name: "web", port: 80 },
    { name: "rpc", port: 90, appProtocol: "kubernetes.io/h2c" },
  ];
  const service = { metadata: { name: "s" }, spec: { ports } };
  const slice = (conditions: object[], port = 8080) => ({
    metadata: { name: "s" },
    addressType: "IPv4",
    ports: [
      { name: "web", port },
      { name: "rpc", port: 9090 },
    ],
    endpoints: conditions.map((conditions, index) => ({ addresses: [`10.0.0.${index}`], conditions })),
  });
  const ending = { ready: false, serving: true, terminating: true };

  test.each([
    ["ready ones, and ones that do not say", [{ ready: true }, {}, { ready: false }, ending], [0, 1]],
    ["ending ones that still serve, if there are no others", [{ ...ending, serving: false }, ending], [1]],
    ["none that is only starting", [{ ready: false, serving: false }], []],
  ])("uses %s", (_, conditions, expected) => {
    const addresses = usableEndpoints({ number: 80 }, service, [slice(conditions)]).map(({ address }) => address);
    expect(addresses).toEqual(expected.map((index) => `10.0.0.${index}`));
  });

  test.each([
    [{ number: 80 }, [{ port: 8080, http2: false }]],
    [{ name: "rpc" }, [{ port: 9090, http2: true }]],
    [{ number: 8080 }, []],
    [{ name: "quic" }, []],
  ])("the Service's port %j leads, once, to %j", (port, expected) => {
    expect(usableEndpoints(port, service, [slice([{}]), slice([{}])])).toMatchObject(expected);
  });

  test("passes over ports and addresses that nghttpx would refuse or look up", () => {
    const named = { ...slice([]), addressType: "FQDN", endpoints: [{ addresses: ["pod.test"] }] };
    expect(usableEndpoints({ number: 80 }, service, [slice([{}], 0), slice([{}], 70_000), named])).toEqual([]);
  });

  test("passes over an address of its own node that is given as a host name", () => {
    const named = { ...slice([]), addressType: "FQDN", endpoints: [{ addresses: ["127.0.0.1"] }] };
    expect(usableEndpoints({ number: 80 }, service, [named])).toEqual([]);
  });
});

describe("classes", () => {
  const classes = (isDefault: boolean) => [
    {
      metadata: { name: "nghttpx", annotations: { "ingressclass.kubernetes.io/is-default-class": `${isDefault}` } },
      spec: { controller: "sendan.dev/ingress" },
    },
    { metadata: { name: "other" }, spec: { controller: "example.com/other" } },
  ];

  test.each([
    ["nghttpx", undefined, false, true],
    ["other", undefined, true, false],
    [undefined, "nghttpx", false, true],
    [undefined, "other", true, false],
    [undefined, undefined, true, true],
    [undefined, undefined, false, false],
  ])("class %s, annotation %s, ours the default %s: served %s", (ingressClassName, annotation, isDefault, served) => {
    const metadata = { name: "i", annotations: { "kubernetes.io/ingress.class": annotation } };
    expect(isOurs({ metadata, spec: { ingressClassName } }, classes(isDefault))).toBe(served);
  });

  test.each([
    ["writes a missing address", true, [], [{ ip: "192.0.2.6" }]],
    ["corrects a wrong one", true, [{ ip: "192.0.2.7" }], [{ ip: "192.0.2.6" }]],
    ["writes nothing at rest", true, [{ ip: "192.0.2.6" }], undefined],
    ["takes its address off another class's Ingress", false, [{ ip: "192.0.2.6" }], []],
    ["leaves another controller's address", false, [{ ip: "192.0.2.7" }], undefined],
  ])("%s", (_, ours, shown, expected) => {
    const status = { loadBalancer: { ingress: shown } };
    expect(addressesToWrite({ metadata: { name: "i" }, status }, ours, "192.0.2.6")).toEqual(expected);
  });
});
