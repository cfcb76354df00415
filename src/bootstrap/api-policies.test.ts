import { expect, test } from "vitest";
import { clusterWith, machineOf, poolsOf } from "../../test/support/decisions.js";
import { templateHash } from "../api/machine.js";
import { maxUserDataBytes } from "./cloud-config.js";
import { clusterKeys } from "./keys.js";
import { maxSiteBytes, userData } from "./user-data.js";

const longest = {
  issuer: "https://login.test/".padEnd(500, "x"),
  clientId: "x".repeat(253),
  usernameClaim: "x".repeat(253),
  groupsClaim: "x".repeat(253),
  ca: `-----BEGIN CERTIFICATE-----\n${`${"A".repeat(64)}\n`.repeat(91)}-----END CERTIFICATE-----\n`,
};

test("setting OIDC replaces the control plane's machines, and no others", () => {
  const [before, after] = [{}, { oidc: longest }].map((spec) => poolsOf(clusterWith(spec)));
  const changed = after.filter(
    ({ spec }, index) => templateHash(spec.template) !== templateHash(before[index].spec.template),
  );
  expect(changed.map(({ spec }) => spec.role)).toEqual(["control-plane"]);
});

test("the longest OIDC settings leave a Provider its share of the user data", async () => {
  const cluster = clusterWith({ oidc: longest });
  const pool = poolsOf(cluster).find(({ spec }) => spec.role === "control-plane");
  const document = await userData({
    machine: machineOf(pool, 1, "healthy"),
    address: "10.0.0.2",
    keys: await clusterKeys(86_400_000),
    cluster: { id: "id", network: cluster.spec.network, api: { address: "10.0.0.1" }, etcdAddress: "10.0.0.3" },
    etcdPeers: [],
  });
  expect(document).toContain(longest.issuer);
  expect(Buffer.byteLength(document)).toBeLessThan(maxUserDataBytes - maxSiteBytes);
});
