import { expect, test } from "vitest";
import { checkHost } from "./host-check.js";

test.each([
  ["nftables", ["nftables", "nftables on bridges"]],
  ["iproute2", ["veth", "bridge", "vxlan"]],
])("does not blame the kernel while the package %s is missing", async (missing, leftOut) => {
  const names = async (packages) => (await checkHost(packages)).map(({ name }) => name);
  const [all, without] = [await names([]), await names([missing])];
  expect(all.filter((name) => !without.includes(name))).toEqual(leftOut);
});
