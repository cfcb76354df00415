// What a Tenant's owner brings to her cluster from outside: her own images, and her company's DNS zone.

import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { corednsPrograms } from "../../src/host/programs.js";
import { toolsLayer } from "../../src/images/addons.js";
import { newestPackagesDate } from "../../src/images/debian.js";
import { cachedArchive, containerImage } from "../../src/images/oci.js";
import { pushArchive } from "../../src/images/registry.js";
import { condaCorednsVersion } from "../../src/images/versions.js";
import { Pods } from "../../src/kube/objects/kinds.js";
import { sharedRegistry } from "../../src/manager/embedded/images.js";
import { cloudFolder } from "../../src/manager/embedded/index.js";
import { addressPlan } from "../../src/providers/local/addresses.js";
import { inCloud, ip, run as runProgram } from "../../src/providers/local/commands.js";
import { readState } from "../../src/providers/local/index.js";
import { cloudLayout } from "../../src/providers/local/layout.js";
import { manifestOf } from "../support/cli.js";
import { cloud, eventually, manager, openCluster, run, useOwnManager } from "../support/e2e.js";
import { enter, runAs } from "../support/member.js";
import { startServerProcess } from "../support/server-process.js";
import { makeTenant, personFor } from "../support/tenants.js";

const app = { namespace: "team-a", name: "app" };
const [onHub, elsewhere] = ["team/web:1", "registry.corp.example:5000/team/web:1"];
const refusal = "no pod of a system namespace may take it by a tag";
let alice, bob, administrator, layer;
let pods = 0;

async function ownerWithCluster(name: string, tenant: string) {
  await makeTenant(manager, tenant, { members: [{ name, role: "owner" }] });
  const person = await personFor(manager, name);
  await runAs(person, "apply -f - --wait", { input: manifestOf(app.name, {}) });
  return { ...person, inside: await enter(person, app.name) };
}

useOwnManager();
beforeAll(async () => {
  layer = await toolsLayer({ packagesDate: await newestPackagesDate(), progress: console.error });
  [alice, bob] = await Promise.all([ownerWithCluster("alice", "team-a"), ownerWithCluster("bob", "team-b")]);
  administrator = await openCluster(app.name, app.namespace);
  await runAs(alice, "backup app --wait");
});

/** An archive of images that each print a word. */
function archiveOf(words: Record<string, string>) {
  const images = Object.entries(words).map(([name, word]) => containerImage(name, [layer], { Cmd: ["echo", word] }));
  return cachedArchive(`prints-${Object.values(words).join("-")}`, images);
}

const load = async (person, words: Record<string, string>, more = "") =>
  runAs(person, `image load ${await archiveOf(words)} --cluster app${more}`);

/** What a new pod of this image prints, or why it does not start. */
async function printedBy({ kubectl }, image: string, { namespace = "default", script = "" } = {}) {
  const name = `pod-${pods++}`;
  const inNamespace = (...words: string[]) => kubectl(["-n", namespace, ...words]);
  const command = script ? ["--command", "--", "node", "-e", script] : [];
  await inNamespace("run", name, `--image=${image}`, "--image-pull-policy=Always", "--restart=Never", ...command);
  return eventually(`${name} to end`, async () => {
    const { state } = JSON.parse((await inNamespace("get", "pod", name, "-o", "json")).stdout).status
      .containerStatuses[0];
    if (/ErrImagePull|ImagePullBackOff/.test(state.waiting?.reason)) return "cannot pull";
    return state.terminated && (await inNamespace("logs", name)).stdout;
  });
}

test("an owner loads one path of two registries, and her pods run each as itself", async () => {
  expect(await load(alice, { [onHub]: "hub", [elsewhere]: "corp" })).toBe(`${onHub}\n${elsewhere}`);
  const images = [onHub, elsewhere, `quay.example/${onHub}`];
  expect(await Promise.all(images.map((image) => printedBy(alice.inside, image)))).toEqual([
    "hub",
    "corp",
    "cannot pull",
  ]);
});

test("another tenant can neither pull her image nor overwrite it", async () => {
  expect(await printedBy(bob.inside, onHub)).toBe("cannot pull");
  await expect(load(bob, { [onHub]: "bob" }, " -n team-a")).rejects.toThrow("team-a");
  await load(bob, { [onHub]: "bob" });
  expect(await Promise.all([bob, alice].map(({ inside }) => printedBy(inside, onHub)))).toEqual(["bob", "hub"]);

  const { status } = await manager.get(Clusters, app);
  const url = `${(await cloud.describe()).registry}/v2/clusters/${status.id}/team/web/manifests/1?ns=docker.io`;
  const headers = { accept: "application/vnd.oci.image.manifest.v1+json" };
  const script = `fetch("${url}", ${JSON.stringify({ headers })}).then(({ status }) => console.log(String(status)))`;
  const answers = await Promise.all([alice, bob].map(({ inside }) => printedBy(inside, onHub, { script })));
  expect(answers).toEqual(["200", "404"]);
});

test("what an earlier release loaded is still pulled", async () => {
  const { status } = await manager.get(Clusters, app);
  const archive = await archiveOf({ "old.example/team/old:1": "earlier" });
  await pushArchive(archive, { ...sharedRegistry(), prefix: `clusters/${status.id}` });
  expect(await printedBy(alice.inside, "old.example/team/old:1")).toBe("earlier");
});

test("she cannot replace a system pod's image, and no system pod takes one of hers", async () => {
  const inSystem = { namespace: "kube-system" };
  await run("image", "load", await archiveOf({ "tools:1": "system" }), "--cluster", app.name, "-n", app.namespace);
  expect(await printedBy(administrator, "tools:1", inSystem)).toBe("system");
  await expect(load(alice, { "tools:1": "hers" })).rejects.toThrow(/the Pod kube-system\/pod-\d+ uses that name/);
  expect(await printedBy(administrator, "tools:1", inSystem)).toBe("system");

  const removal = alice.inside.kubectl(["delete", "validatingadmissionpolicybinding", "sendan-loaded-images"]);
  await expect(removal).rejects.toThrow("guards the nodes");
  await expect(printedBy(administrator, onHub, inSystem)).rejects.toThrow(refusal);
});

/** A name server for corp.example. It runs in the cloud's own namespace, where machines find it at an outside address. */
async function serveCompanyZone(address: string, port: number) {
  const layout = cloudLayout(cloudFolder());
  const inner = addressPlan(readState(cloudFolder()).octet).services.replace(/0\.1$/, "126.53");
  const folder = await mkdtemp(join(tmpdir(), "sendan-company-"));
  const hosts = "hosts {\n192.0.2.7 wiki.corp.example\n}";
  await writeFile(join(folder, "Corefile"), `corp.example:${port} {\nbind ${inner}\n${hosts}\n}\n`);
  await ip(layout, `address add ${inner}/32 dev lo`);
  const rule = `type nat hook prerouting priority dstnat; ip daddr ${address} dnat to ${inner};`;
  await runProgram(inCloud(layout, ["nft", "--file", "-"]), {
    input: `table ip company {\nchain to_zone { ${rule} }\n}\n`,
  });
  const server = startServerProcess(
    inCloud(layout, [join(await corednsPrograms(condaCorednsVersion), "coredns")]),
    folder,
  );
  onTestFinished(() => server.stop().then(() => rm(folder, { recursive: true })));
}

test("her pods look up her company's zone at its own server, which may not be in the cloud's networks", async () => {
  await serveCompanyZone("192.0.2.53", 5353);
  const lookUp = (name: string) => {
    const script = `dns.promises.resolve4("${name}").then(String, ({ code }) => code).then(console.log)`;
    return printedBy(alice.inside, onHub, { script });
  };
  const setServer = (server: string) => {
    const dns = { stubDomains: [{ zone: "corp.example", servers: [server] }] };
    return runAs(alice, "apply -f - --wait", { input: manifestOf(app.name, { dns }) });
  };
  expect(await lookUp("wiki.corp.example")).toMatch(/^E[A-Z]+$/);
  await expect(setServer(administrator.endpoints.api.address)).rejects.toThrow("a network of the cluster or its cloud");

  const machines = await administrator.names();
  await setServer("192.0.2.53:5353");
  await eventually("the zone to be served", async () => (await lookUp("wiki.corp.example")) === "192.0.2.7");
  expect(await lookUp("kubernetes.default.svc.cluster.local")).toBe("10.96.0.1");
  expect(await administrator.names()).toEqual(machines);
});

test("a restore to before the load keeps her images, and keeps them out of system pods", async () => {
  await runAs(alice, "restore app --skip-backup --yes --wait");
  const restored = await openCluster(app.name, app.namespace);
  expect(await restored.client.list(Pods, { namespace: "default" })).toEqual([]);
  await expect(printedBy(restored, onHub, { namespace: "kube-system" })).rejects.toThrow(refusal);
  expect(await printedBy(restored, onHub)).toBe("hub");
});
