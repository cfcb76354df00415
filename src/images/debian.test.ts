import { expect, test } from "vitest";
import { debianSources, withSecurityUpdates } from "./debian.js";

const debian = "Debian\tDebian\thttp://mirror.test/debian/";
const security = "Debian\tDebian-Security\thttp://mirror.test/security/";
const vendor = "Vendor\tDebian\thttps://vendor.test/apt/";

const beside = [
  "deb http://mirror.test/debian/ trixie main",
  "deb http://mirror.test/debian-security/ trixie-security main",
];

test.each([
  [
    "a Debian host's own mirrors",
    [vendor, security, debian, debian],
    ["deb http://mirror.test/debian/ trixie main", "deb http://mirror.test/security/ trixie-security main"],
  ],
  ["the security archive beside the main one if the host has none", [debian], beside],
  ["the default on Ubuntu", ["Ubuntu\tUbuntu\thttp://mirror.test/ubuntu/", vendor], []],
  ["the default if the host installs from a disc", ["Debian\tDebian\tcdrom://disc/"], []],
  ["the default if apt has no lists", [], []],
])("uses %s", (_, targets, sources) => {
  expect(debianSources(targets.join("\n"))).toEqual(sources);
});

test("adds security updates to mmdebstrap's own sources only if they lack them", () => {
  expect(withSecurityUpdates(`${beside.join("\n")}\n`, "trixie")).toBeUndefined();
  expect(withSecurityUpdates("deb [signed-by=/key.gpg] http://mirror.test/debian/ trixie main\n", "trixie")).toEqual(
    beside,
  );
});
