import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import { connect } from "node:http2";
import { networkInterfaces } from "node:os";
import { buffer } from "node:stream/consumers";
import { Agent, request, WebSocket } from "undici";
import { afterAll, beforeAll, describe, expect, inject, it } from "vitest";
import { Addons } from "../../src/api/addon.js";
import { ConfigMaps, DaemonSets, Ingresses, Nodes, Secrets, Services } from "../../src/kube/kinds.js";
import { localDnsAddress } from "../../src/manager/embedded/console.js";
import { deployApplication, visit, webhookRefusal } from "../support/application.js";
import { sendan } from "../support/cli.js";
import { etcdctl, eventually, kubectlFor, manager, manifestOf, onMachine, openCluster, run } from "../support/e2e.js";

const shop = await openCluster("shop");
let application;

beforeAll(async () => {
  application = await deployApplication(shop, 1);
});
afterAll(async () => {
  await shop.kubectl(["delete", "deployment,service,ingress,pdb,configmap,secret", "web"]);
  await shop.client.close();
});

describe("the cluster of npm start", () => {
  it("serves WordPress by its host name, which npm start prints", async () => {
    const host = "wordpress.shop.default.sendan.test";
    const resolver = new Resolver();
    resolver.setServers([localDnsAddress()]);
    const [address] = await resolver.resolve4(host);
    const { statusCode, body } = await request(`http://${address}/`, { headers: { host }, reset: true });
    expect([statusCode, address]).toEqual([200, shop.endpoints.ingress.address]);
    expect(await body.text()).toContain("Hello world!");
    if (!process.env.SENDAN_E2E_HOME) expect(inject("startOutput")).toContain(`http://${host}/`);
  });

  it("has a Node for each machine but etcd's, with its name, labels and flavor's memory", async () => {
    const machines = (await shop.machines()).filter(({ spec }) => spec.role !== "etcd");
    const nodes = await shop.client.list(Nodes);
    expect(nodes).toMatchObject(
      machines.map(({ metadata: { name, labels }, spec }) => ({
        metadata: { name, labels },
        status: { capacity: { memory: spec.template.flavor === "small" ? "1Gi" : "2Gi" } },
      })),
    );
  });

  it("gives logs, exec and port-forward over verified kubelet certificates, also to an ordinary user", async () => {
    const { kubectl } = await kubectlFor("shop");
    expect((await kubectl(["logs", "deployment/web"])).stdout).toBe("listening");
    expect((await kubectl(["exec", "deployment/web", "--", "node", "-p", "6 * 7"])).stdout).toBe("42");
    const forward = kubectl(["port-forward", "service/web", ":80"], { reject: false });
    const port = /:(\d+) ->/.exec(await once(forward.stdout, "data"))[1];
    expect((await request(`http://127.0.0.1:${port}/`, { reset: true })).statusCode).toBe(200);
    forward.kill();
    const [controlPlane] = await shop.names("control-plane");
    expect(await onMachine(controlPlane, "systemctl", "cat", "kube-apiserver")).toContain(
      "--kubelet-certificate-authority",
    );
  });

  it("calls admission webhooks in pods", async () => {
    expect(await webhookRefusal(shop, application)).toContain("the webhook says no");
  });

  it("keeps Secrets encrypted in etcd, and lets nobody in without a certificate", async () => {
    await shop.client.apply(Secrets, {
      metadata: { name: "pin", namespace: "default" },
      stringData: { pin: "open-sesame" },
    });
    const [etcd] = await shop.names("etcd");
    const stored = await etcdctl(etcd, "get", "/registry/secrets/default/pin");
    expect(stored).toContain("k8s:enc:secretbox");
    expect(stored).not.toContain("open-sesame");
    const stranger = onMachine(
      etcd,
      "curl",
      "--silent",
      "--show-error",
      "--cacert",
      "/etc/etcd/ca.crt",
      "https://127.0.0.1:2379/version",
    );
    await expect(stranger).rejects.toThrow(/certificate/);
  });

  it("leaves no key but the kubelet's own on a worker, and revokes its join token", async () => {
    const [worker] = await shop.names("worker");
    const search = await sendan(["machine", "exec", worker, "--", "grep", "-rl", "PRIVATE KEY", "/etc/kubernetes"]);
    expect([search.exitCode, search.stdout]).toEqual([1, ""]);
    const api = `https://${shop.endpoints.api.hostname}:6443/api`;
    const asToken = ["--cacert", "/etc/kubernetes/ca.crt", "--header", "@/etc/kubernetes/join-header"];
    expect(await onMachine(worker, "curl", "--silent", ...asToken, api)).toContain("Unauthorized");
  });
});

describe("its ingress", () => {
  it("tells the application the client's real address, whatever the client claims", async () => {
    const { headers } = await visit(application, { headers: { "x-forwarded-for": "203.0.113.9" } });
    const own = Object.values(networkInterfaces()).flatMap((addresses) => addresses.map(({ address }) => address));
    expect(own).toContain(headers["x-forwarded-for"]);
  });

  it("carries WebSockets and gRPC", async () => {
    const { address, host, grpcHost, ca } = application;
    const lookup = (_name, _options, done) => done(null, [{ address, family: 4 }]);
    const socket = new WebSocket(`ws://${host}/`, { dispatcher: new Agent({ connect: { lookup } }) });
    expect((await once(socket, "message"))[0].data).toBe("hello");
    socket.close();

    const session = connect(`https://${grpcHost}`, { ca, lookup });
    const message = Buffer.from([0, 0, 0, 0, 2, 8, 7]);
    const call = session.request({
      ":method": "POST",
      ":path": "/Echo/Say",
      "content-type": "application/grpc",
      te: "trailers",
    });
    const [[trailers], reply] = await Promise.all([once(call, "trailers"), buffer(call.end(message))]);
    session.close();
    expect([trailers["grpc-status"], reply]).toEqual(["0", message]);
  });

  it("writes its address into each Ingress", async () => {
    const status = async () =>
      (await shop.client.get(Ingresses, { namespace: "default", name: "web" })).status.loadBalancer.ingress;
    expect(await eventually("the status", status)).toEqual([{ ip: application.address }]);
  });
});

describe("its add-ons", () => {
  it("come back when deleted or edited", async () => {
    const dns = { namespace: "kube-system", name: "kube-dns" };
    const proxy = { namespace: "kube-system", name: "kube-proxy" };
    const priority = async () => (await shop.client.get(DaemonSets, proxy)).spec.template.spec.priorityClassName;
    const before = await priority();
    await shop.client.delete(Services, dns);
    await shop.client.patch(DaemonSets, proxy, { spec: { template: { spec: { priorityClassName: null } } } });
    await eventually(
      "both to be repaired",
      async () => (await shop.client.get(Services, dns)) && (await priority()) === before,
    );
    await shop.settled();
    const byName = () => visit(application, { path: "/?relay=http://web.default.svc.cluster.local/" });
    await eventually("Service names to work again", async () => (await byName()).relayed.node, 60_000);
  });

  it("follow an administrator's Addon, whose values stay text, and go with it", async () => {
    const motd = { namespace: "default", name: "motd" };
    const manifests = JSON.stringify({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: motd,
      data: { text: "{{ cluster.name }}: {{ values.text }}" },
    });
    await manager.apply(Addons, {
      metadata: { name: "motd" },
      spec: { manifests, values: { text: '"\nkind: Secret' } },
    });
    expect((await eventually("the object", () => shop.client.get(ConfigMaps, motd))).data).toEqual({
      text: 'shop: "\nkind: Secret',
    });
    await manager.delete(Addons, { name: "motd" });
    await eventually("the object to be pruned", async () => !(await shop.client.get(ConfigMaps, motd)));
  });
});

describe("the manager", () => {
  it.each([
    [{ version: "1.33.99" }, /spec\.version.*1\.33\.4/s],
    [{ etcd: { replicas: 2 } }, /spec\.etcd\.replicas.*odd/s],
    [{ workers: [{ name: "main", flavor: "huge" }] }, /flavor "huge".*medium/s],
    [{ controlplane: {} }, /controlplane/],
  ])("refuses %j from sendan and kubectl alike, and creates nothing", async (spec, message) => {
    const input = manifestOf("wrong", spec);
    const { kubectl } = await kubectlFor("--manager");
    expect(await sendan(["apply", "-f", "-"], { input })).toMatchObject({
      exitCode: 2,
      stderr: expect.stringMatching(message),
    });
    await expect(kubectl(["apply", "-f", "-"], { input })).rejects.toThrow(message);
    expect(await run("get", "clusters")).not.toContain("wrong");
  });

  it("refuses to delete a protected cluster, or to take one back a minor version", async () => {
    const { kubectl } = await kubectlFor("--manager");
    await shop.change({ deletionProtection: true });
    await expect(kubectl(["delete", "cluster", "shop", "--dry-run=server"])).rejects.toThrow("deletionProtection");
    await shop.change({ deletionProtection: false });
    await expect(run("upgrade", "shop", "--to", "1.32.3")).rejects.toThrow("cannot downgrade");
    await kubectl(["wait", "cluster/shop", "--for=condition=Ready", "--timeout=2m"]);
  });
});
