import fc from "fast-check";
import { expect, test } from "vitest";
import { LogParser } from "./log-formats.js";
import { parseLogTime } from "./log-time.js";

const time = Date.UTC(2025, 2, 14, 10, 0, 5);
const common = '192.0.2.1 - - [14/Mar/2025:10:00:05 +0000] "GET /a?b=1 HTTP/1.1" 200 12';
const iso = "2025-03-14T10:00:05Z";
const json = JSON.stringify;

function parseLast(text) {
  const parser = new LogParser();
  return text
    .split("\n")
    .map((line) => parser.parse(line))
    .at(-1);
}

test.each([
  ["common", common],
  ["combined", `${common} "https://shop.test/" "Browser [en] \\"quoted\\""`],
  ["ingress-nginx", `${common} "-" "curl" 80 0.002 [shop-web-80] [] [2001:db8::2]:80 12 0.002 200 0a1b`],
  ["kubectl logs --prefix --timestamps", `[pod/web-1/nginx] 2025-03-14T10:00:09.1Z ${common}`],
  ["Envoy", `[${iso}] "GET /a?b=1 HTTP/2" 200 - 0 12`],
  [
    "Caddy",
    json({ ts: time / 1000, msg: "handled", request: { method: "GET", uri: "/a?b=1", headers: { A: ["b"] } } }),
  ],
  ["nginx JSON", json({ time_local: "14/Mar/2025:10:00:05 +0000", request: "GET /a?b=1 HTTP/1.1" })],
  ["ingress-nginx JSON", json({ time: iso, method: "GET", path: "/a", request_query: "b=1" })],
  ["Traefik", json({ StartUTC: iso, time: "2025-03-14T10:00:09Z", RequestMethod: "GET", RequestPath: "/a?b=1" })],
  ["ECS", json({ "@timestamp": iso, http: { request: { method: "get " } }, url: { path: "/a", query: "b=1" } })],
  ["Docker's wrapping", json({ log: `${common}\n`, stream: "stdout", time: "2025-03-14T10:00:09Z" })],
  ["JSON in a kubelet's file", `${iso} stdout F ${json({ time: iso, method: "GET", uri: "/a?b=1", args: "b=1" })}`],
  ["W3C from IIS", "#Fields: date time cs-method cs-uri-stem cs-uri-query\n2025-03-14 10:00:05 GET /a b=1"],
  ["W3C with tabs", "#Fields: date time cs(User-Agent) cs-method cs-uri\n2025-03-14\t10:00:05\tA B\tGET\t/a?b=1"],
  ["W3C dated once", '#Date: 14-Mar-2025 00:00:00\n#Fields: time x cs-method cs-uri\n10:00:05 "A B" GET /a?b=1'],
  ["W3C whose fields change", "#Fields: time\n#Fields: cs-uri cs-method date time\n/a?b=1 GET 2025-03-14 10:00:05"],
])("reads %s", (_name, text) => {
  expect(parseLast(text)).toEqual({ time, coarse: true, method: "GET", target: "/a?b=1" });
});

const envoyEnd = '"192.0.2.1" "curl" "id" "shop.test" "10.0.0.1:80"';
const balanced = (request) =>
  `${iso} app/shop/1 192.0.2.1:5000 10.0.0.1:80 0.1 0.1 0.1 200 200 90 300 "${request}" "curl"`;
const proxied = (rest) =>
  `Mar 14 10:00:06 lb haproxy[7]: 192.0.2.1:5000 [14/Mar/2025:10:00:05] web~ shop/a 0/0/1/4/+5 200 30 - - ---- 1/1/0/0/0 0/0 ${rest}`;
const url = "https://shop.test/a?b=1";

test.each([
  ["Apache's vhost_combined", `shop.test:443 ${common} "-" "-"`, "shop.test:443"],
  ["Envoy", `[${iso}] "GET /a?b=1 HTTP/2" 200 - 0 12 1 1 ${envoyEnd}`, "shop.test"],
  ["Istio", `[${iso}] "GET /a?b=1 HTTP/2" 200 - via_upstream - "-" 0 12 1 1 ${envoyEnd} inbound|80|| - -`, "shop.test"],
  ["an AWS Application Load Balancer", `h2 ${balanced(`GET ${url} HTTP/2.0`)}`, "shop.test", url],
  ["an AWS Classic Load Balancer", balanced(`GET ${url} HTTP/1.1`), "shop.test", url],
  ["HAProxy", proxied('"GET /a?b=1 HTTP/1.1"'), undefined],
  ["HAProxy with captures", proxied('{Mozilla/5.0|shop.test} "GET /a?b=1 HTTP/1.1" 0/0/0/0/0 -/-/-'), "shop.test"],
  ["HAProxy over HTTP/2", proxied(`"GET ${url} HTTP/2.0"`), "shop.test", url],
  ["HAProxy's ingress controller", proxied('"GET shop.test/a?b=1 HTTP/1.1"'), "shop.test"],
  [
    "Envoy Gateway",
    json({ ":authority": "shop.test", start_time: iso, method: "GET", "x-envoy-origin-path": "/a?b=1" }),
    "shop.test",
  ],
  ["Google", json({ httpRequest: { requestMethod: "GET", requestUrl: url }, timestamp: iso }), "shop.test", url],
  [
    "Cloudflare",
    json({ EdgeStartTimestamp: iso, ClientRequestMethod: "GET", ClientRequestURI: "/a?b=1", ClientRequestHost: "a.b" }),
    "a.b",
  ],
  ["a shipper that adds its own host", json({ host: "node-1", message: common }), undefined],
  [
    "CloudFront",
    "#Fields: date time cs(Host) cs-method cs-uri x-host-header\n2025-03-14 10:00:05 cdn.test GET /a?b=1 shop.test",
    "shop.test",
  ],
])("reads the request and the host of %s", (_name, text, host, target = "/a?b=1") => {
  expect(parseLast(text)).toEqual({ time, coarse: true, method: "GET", target, host });
});

test("reads JSON by the names that it is given", () => {
  const line = json({ at: iso, path: "/file", call: { in: { Verb: "GET", parts: ["shop.test", "/a"] } } });
  const names = { time: "at", method: "call.in.Verb", host: "call.in.parts.0", path: "call.in.parts.1" };
  expect(new LogParser(names).parse(line)).toMatchObject({ time, method: "GET", target: "/a", host: "shop.test" });
});

test("undoes the escapes that a server adds to a request line", () => {
  expect(parseLast(common.replace("/a?b=1", '/caf\\xC3\\xA9?q=\\"x\\"')).target).toBe('/caf%C3%A9?q="x"');
});

test.each([
  ["a TLS handshake on a plain port", common.replace(/".*"/, '"\\x16\\x03\\x01 \\x00"')],
  ["what a load balancer could not parse", `http ${balanced("- http://shop.test:80- -")}`],
  ["an empty request", common.replace(/".*"/, '"-"')],
  ["a line that was cut off", common.slice(0, 55)],
  ["JSON that is not a request", json({ time: iso, message: "started" })],
  ["broken JSON", '{"time": }'],
])("finds no request in %s", (_name, text) => {
  expect(parseLast(text)).toBeUndefined();
});

test("never throws on a damaged line", () => {
  const lines = fc.constantFrom(common, json({ ts: 1741946405, request: { method: "GET", uri: "/" }, log: "null" }));
  const damage = fc.property(lines, fc.nat(90), fc.nat(9), fc.string(), (line, at, cut, added) => {
    expect(() => parseLast(line.slice(0, at) + added + line.slice(at + cut))).not.toThrow();
  });
  fc.assert(damage, { seed: 1, numRuns: 1000 });
});

test.each([
  ["14/Mar/2025:13:30:05 +0330", 0, true],
  ["14/MAR/2025:06:30:05 -0330", 0, true],
  ["14/Mar/2025:10:00:05.250 +0000", 250, false],
  ["2025-03-14T11:00:05.250+01:00", 250, false],
  ["2025-03-14 10:00:05,250", 250, false],
  ["2025/03/14 10:00:05", 0, true],
  ["2025-03-14 11:00:05 +0100 CET", 0, true],
  ["1741946405", 0, true],
  ["1741946405.250", 250, false],
  ["1741946405250", 250, false],
  ["1741946405250000000", 250, false],
])("reads the time %s", (text, milliseconds, coarse) => {
  expect(parseLogTime(text)).toEqual({ time: expect.closeTo(time + milliseconds, 2), coarse });
});

test.each(["01/02/2025 10:00:05", "14/Foo/2025:10:00:05 +0000", "0.002", ""])(
  "does not guess at the time %j",
  (text) => {
    expect(parseLogTime(text)).toBeUndefined();
  },
);
