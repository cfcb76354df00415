import { expect, test, vi } from "vitest";
import { proxyFor } from "./proxy.js";

vi.mock("node:os", () => ({
  networkInterfaces: () => ({
    eth0: [{ family: "IPv4", address: "10.1.0.9" }],
    "sendan-0123abcd": [{ family: "IPv4", address: "10.77.0.2" }],
  }),
}));

const HTTPS_PROXY = "http://proxy.test:3128";

test.each([
  ["https://api.company.test", "", true],
  ["https://localhost:6443", "", false],
  ["https://127.8.0.1", "", false],
  ["https://[::1]:6443", "", false],
  ["https://10.77.200.4:6443", "", false],
  ["https://api.shop.sendan.test", "", false],
  ["https://10.78.0.9", "", true],
  ["https://10.1.0.8", "", true],
  ["https://api.company.test", "*", false],
  ["https://api.company.test", "other.test, Company.Test", false],
  ["https://mycompany.test", "company.test", true],
  ["https://api.company.test", "*.company.test", false],
  ["https://company.test", ".company.test", true],
  ["https://company.test", "company.test:443", false],
  ["https://company.test:6443", "company.test:443", true],
  ["https://192.0.2.7", "192.0.2.0/24", false],
  ["https://192.0.3.7", "192.0.2.0/24,192.0.3.7/33,192.0.3.7/,7", true],
  ["https://192.0.2.7:6443", "192.0.2.7:6443", false],
  ["https://[2001:db8::1]", "2001:db8::/32", false],
  ["https://[2001:db8::1]", "[2001:db8::1]:443", false],
])("%s with NO_PROXY=%s goes through the proxy: %s", (server, NO_PROXY, expected) => {
  expect(proxyFor(server, { HTTPS_PROXY, NO_PROXY }) !== undefined).toBe(expected);
});

test("each scheme has its own variable, in upper case or else in lower, which may leave out http://", () => {
  const env = { HTTPS_PROXY: "upper.test:1", https_proxy: "lower.test:2", HTTP_PROXY: "", http_proxy: "plain.test:3" };
  expect(proxyFor("https://api.test", env).href).toBe("http://upper.test:1/");
  expect(proxyFor("http://api.test", env).href).toBe("http://plain.test:3/");
  expect(proxyFor("https://api.test", { HTTP_PROXY: HTTPS_PROXY })).toBeUndefined();
});

test("a proxy of an unknown kind is refused, and its password is not shown", () => {
  const env = { HTTPS_PROXY: "ftp://ann:hunter2@proxy.test" };
  expect(() => proxyFor("https://api.test", env)).toThrow(/^HTTPS_PROXY must be like (?!.*hunter2)/);
});
