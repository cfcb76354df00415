// A cluster with the etcd, containerd and runc of Debian's stable release moves to the default ones.
import { rm } from "node:fs/promises";
import { afterAll, beforeAll, expect, it } from "vitest";
import { imagesFolder } from "../../src/images/cache.js";
import { listMachineImages } from "../../src/images/catalog.js";
import { Nodes } from "../../src/kube/objects/kinds.js";
import { type Application, deployApplication } from "../support/application.js";
import { createCluster, expectEtcdMembers, onMachine, run, type TestCluster, useOwnManager } from "../support/e2e.js";
import { expectNoFailureDuring } from "../support/traffic.js";

const version = "1.33.4";
const [oldImage, newImage] = [`${version}-stable-components`, `kubernetes-${version}`];
let shop: TestCluster;
let application: Application;

useOwnManager();
beforeAll(async () => {
  const stable = ["--etcd", "--containerd", "--runc"].flatMap((option) => [option, "stable"]);
  await run("image", "build", "--version", version, "--name", oldImage, ...stable);
  shop = await createCluster("shop", {
    version,
    image: oldImage,
    etcd: { replicas: 3 },
    ingress: { replicas: 2 },
    workers: [{ name: "main", replicas: 2 }],
  });
  application = await deployApplication(shop, 2);
});

// Other suites share the cache, and expect only the usual images.
afterAll(() => rm(imagesFolder("catalog", `${oldImage}.json`), { force: true }));

/** Each component's versions, as the running programs give them. */
async function running() {
  const distinct = (texts: string[]) => [...new Set(texts.map((text) => /\d+\.\d+\.\d+/.exec(text)[0]))];
  const onEach = async (role: string, ...argv: string[]) =>
    distinct(await Promise.all((await shop.names(role)).map((name) => onMachine(name, ...argv))));
  const tls = ["--cacert", "/etc/etcd/ca.crt", "--cert", "/etc/etcd/member.crt", "--key", "/etc/etcd/member.key"];
  return {
    etcd: await onEach("etcd", "curl", "--silent", "--fail", ...tls, "https://127.0.0.1:2379/version"),
    containerd: distinct((await shop.client.list(Nodes)).map(({ status }) => status.nodeInfo.containerRuntimeVersion)),
    runc: await onEach("worker", "runc", "--version"),
  };
}

it("starts with those of Debian's stable release", async () => {
  expect(await running()).toEqual({
    etcd: ["3.5.16"],
    containerd: [expect.stringMatching(/^1\.7\./)],
    runc: [expect.stringMatching(/^1\.1\./)],
  });
});

it("moves to the default ones by a roll, with no failed request and no lost write", async () => {
  const before = await shop.names();
  await expectNoFailureDuring({ application, writingTo: shop }, async () => {
    await run("upgrade", "shop", "--image", newImage);
    await shop.settled(before);
  });
  const { etcd, containerd, runc } = (await listMachineImages()).find(({ name }) => name === newImage).components;
  expect(await running()).toEqual({ etcd: [etcd], containerd: [containerd], runc: [runc] });
  expect([etcd, containerd]).toEqual([expect.stringMatching(/^3\.5\.[3-9]\d$/), expect.stringMatching(/^2\./)]);
  await expectEtcdMembers(shop, 3);
});
