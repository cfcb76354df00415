// A cluster whose API server calls etcd's members directly, as on OpenStack.
import { beforeAll, expect, test } from "vitest";
import { Providers } from "../../src/api/provider.js";
import { ConfigMaps } from "../../src/kube/objects/kinds.js";
import {
  cloud,
  createCluster,
  eventually,
  expectEtcdMembers,
  manager,
  onMachine,
  run,
  useOwnManager,
} from "../support/e2e.js";

let bank;

const ledger = { namespace: "default", name: "ledger" };
const write = (entry: string) =>
  eventually("a write", () => bank.client.patch(ConfigMaps, ledger, { data: { [entry]: "written" } }));

useOwnManager();
beforeAll(async () => {
  await manager.patch(Providers, { name: "local" }, { spec: { etcdAccess: "direct" } });
  bank = await createCluster("bank", { ingress: { replicas: 0 } });
  await bank.client.create(ConfigMaps, { metadata: ledger });
});

test("the cloud has no load balancer for etcd", async () => {
  expect((await cloud.loadBalancers.list({})).map(({ name }) => name).sort()).toEqual(["bank-api", "bank-ingress"]);
});

test("the API server outlives the only member that it began with", async () => {
  const [apiServers, [founder]] = [await bank.names("control-plane"), await bank.names("etcd")];
  await run("machine", "replace", founder);
  await bank.settled([founder]);
  await write("replaced");
  expect(await bank.names("control-plane")).toEqual(apiServers);
});

test("with nobody to change its routes, it gets them from its disk and passes over a dead member", async () => {
  await bank.change({ etcd: { replicas: 3 } });
  await eventually("three members", async () => (await bank.names("etcd")).length === 3);
  await bank.settled();
  await bank.change({ paused: true });
  const [[apiServer], [victim]] = [await bank.names("control-plane"), await bank.names("etcd")];
  await run("machine", "kill", victim);
  await onMachine(apiServer, "nft", "delete", "table", "ip", "sendan-etcd");
  await onMachine(apiServer, "systemctl", "restart", "kube-apiserver");
  await write("unattended");

  await bank.change({ paused: false });
  await bank.settled([victim]);
  await expectEtcdMembers(bank, 3);
});
