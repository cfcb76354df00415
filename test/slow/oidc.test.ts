// Logins at a real identity provider, for a cluster's API server and for the embedded manager's. There are no machines.
import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { Tenants } from "../../src/api/tenant.js";
import { kubeconfigFor } from "../../src/kube/client/kubeconfig-file.js";
import { whoAmI } from "../../src/kube/client/who-am-i.js";
import { ConfigMaps } from "../../src/kube/objects/kinds.js";
import { resolveApiAccess } from "../../src/manager/embedded/api-access.js";
import { binding } from "../../src/manager/manifests/controller-access.js";
import { waitFor } from "../../src/time.js";
import { startApiServer } from "../support/api-server.js";
import { outputOf } from "../support/cli.js";
import { startControlPlane } from "../support/control-plane.js";
import { startLemonLdap } from "../support/lemonldap.js";
import { holderOf } from "../support/tenants.js";

let provider;
beforeAll(async () => {
  provider = await startLemonLdap(["shop", "sendan"]);
});
afterAll(() => provider?.stop());

/** Somebody whose credential plug-in prints the ID token that it has last been given. */
async function loggedIn(server: string, ca: string, token: string) {
  const apiVersion = "client.authentication.k8s.io/v1";
  const file = join(dirname(provider.caFile), randomUUID());
  const keep = (token) => writeFile(file, JSON.stringify({ apiVersion, kind: "ExecCredential", status: { token } }));
  await keep(token);
  const exec = { apiVersion, command: "cat", args: [file], interactiveMode: "Never" };
  return { keep, ...(await holderOf(JSON.stringify(kubeconfigFor({ name: "oidc", server, ca, user: { exec } })))) };
}

describe("a cluster", () => {
  let plane;
  const enter = async (client, user) =>
    loggedIn(plane.server, plane.keys.authorities.cluster.cert, await provider.idToken(client, user));

  beforeAll(async () => {
    const oidc = { issuer: provider.url, clientId: "shop", usernameClaim: "email", groupsClaim: "groups" };
    plane = await startControlPlane({ oidc: { ...oidc, ca: provider.ca } });
    const client = plane.clientWith({ token: await provider.idToken("shop", "dwho") });
    await waitFor("the provider's keys to be fetched", () => whoAmI(client));
  });
  afterAll(() => plane?.stop());

  it("knows a person by their address and groups, with the prefix", async () => {
    const { stdout } = await (await enter("shop", "dwho")).kubectl(["auth", "whoami", "-o", "json"]);
    const { username, groups } = JSON.parse(stdout).status.userInfo;
    expect(username).toBe("oidc:dwho@badwolf.org");
    expect(groups.sort()).toEqual(["oidc:timelords", "oidc:users", "system:authenticated"]);
  });

  it("gives them no rights until a role is bound to their group", async () => {
    const [rose, doctor] = [await enter("shop", "rtyler"), await enter("shop", "dwho")];
    const read = ({ client }) => client.list(ConfigMaps, { namespace: "default" });
    await expect(read(rose)).rejects.toMatchObject({ code: 403 });
    await plane.client.applyAny(binding({ name: "earthlings" }, "view", { kind: "Group", name: "oidc:earthlings" }));
    await waitFor("the binding to count", () => read(rose));
    await expect(read(doctor)).rejects.toMatchObject({ code: 403 });
  });

  it("refuses a token for another client, and the plug-in is then asked for a better one", async () => {
    const doctor = await enter("sendan", "dwho");
    expect((await doctor.kubectl(["auth", "whoami"])).stderr).toContain("Unauthorized");
    await doctor.client.connection.credentials();
    await doctor.keep(await provider.idToken("shop", "dwho"));
    expect((await whoAmI(doctor.client)).username).toBe("oidc:dwho@badwolf.org");
  });
});

describe("the embedded manager", () => {
  let api;
  const enter = async (client, user) =>
    loggedIn(api.connection.server, (await api.connection.credentials()).ca, await provider.idToken(client, user));

  beforeAll(async () => {
    const options = { oidcIssuer: provider.url, oidcClientId: "sendan", oidcCaFile: provider.caFile };
    api = await startApiServer({ crds: true, apiAccess: await resolveApiAccess(options) });
    const { client } = await enter("sendan", "dwho");
    await waitFor("the provider's keys to be fetched", () => whoAmI(client));
  });
  afterAll(() => api?.stop());

  it("knows a person as the provider spells them, so that sendan works with their group's rights", async () => {
    const doctor = await enter("sendan", "dwho");
    expect((await whoAmI(doctor.client)).username).toBe("dwho@badwolf.org");
    await api.client.create(Tenants, { metadata: { name: "gallifrey" }, spec: {} });
    await api.client.applyAny(binding({ name: "timelords" }, "cluster-admin", { kind: "Group", name: "timelords" }));
    await waitFor("the binding to count", () => doctor.client.list(Tenants));
    expect(await outputOf(doctor.sendan(["get", "tenants"]))).toContain("gallifrey");
    await expect((await enter("sendan", "rtyler")).client.list(Tenants)).rejects.toMatchObject({ code: 403 });
  });

  it("refuses a token for a cluster, and sendan says to log in again", async () => {
    const { exitCode, stderr } = await (await enter("shop", "dwho")).sendan(["get", "tenants"]);
    expect([exitCode, stderr]).toEqual([1, expect.stringContaining("Log in again")]);
  });
});
