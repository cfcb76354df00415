// What a Tenant's owner installs with no administrator's help, and what stays out of her reach all the same.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { connect } from "node:tls";
import { execa } from "execa";
import { beforeAll, describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { chapPurpose, driverName, driverNamespace } from "../../src/agents/csi/driver.js";
import { Addons } from "../../src/api/addon.js";
import { privileged } from "../../src/api/guardrails.js";
import { systemNamespace } from "../../src/api/names.js";
import { createAuthority, issue } from "../../src/bootstrap/pki.js";
import { sealKeysFile, unseal } from "../../src/bootstrap/seal.js";
import { helmProgram } from "../../src/host/programs.js";
import { Pods, Secrets, secretText } from "../../src/kube/objects/kinds.js";
import { deployApplication, visit } from "../support/application.js";
import { manifestOf } from "../support/cli.js";
import { applyWith, eventually, manager, openCluster, run, useOwnManager, withTestImage } from "../support/e2e.js";
import { testImage } from "../support/images.js";
import { enter, runAs } from "../support/member.js";
import { operatorManifests } from "../support/operator/manifests.js";
import { group, lease, stamp } from "../support/operator/names.js";
import {
  buildStackImages,
  collectorManifests,
  deployment,
  idle,
  object,
  podSpec,
  prometheusManifests,
  traefikManifests,
} from "../support/stack.js";
import { makeTenant, personFor } from "../support/tenants.js";
import { volumesIn } from "../support/volumes.js";

const [tenant, hour] = ["team-a", 3_600_000];
let alice, owner, admin, application;

/** The output of kubectl, as the owner. */
const kubectl = async (line: string, ...more: string[]) => (await owner.kubectl([...line.split(" "), ...more])).stdout;
const get = async (what: string) => JSON.parse(await kubectl(`get ${what} -o json`));
const apply = (...objects: object[]) => applyWith(owner.kubectl)(...objects);
const soon = (what: string, probe) => eventually(what, probe, 90_000);
const rolledOut = (what: string) => kubectl(`rollout status ${what} --timeout=90s`);
const onNode = async (role: string, ...argv: string[]) =>
  run("machine", "exec", (await admin.names(role))[0], "-n", tenant, "--", ...argv);

/** The text of each Secret that the owner can list, by `namespace/name`. */
async function listedSecrets(): Promise<Record<string, string>> {
  const { items } = await get("secrets -A");
  const textOf = (secret) => JSON.stringify([secret.metadata, secretText(secret)]);
  return Object.fromEntries(items.map((it) => [`${it.metadata.namespace}/${it.metadata.name}`, textOf(it)]));
}

const holding = (secrets: Record<string, string>, text: string) =>
  Object.keys(secrets).filter((name) => secrets[name].includes(text));

useOwnManager();
beforeAll(async () => {
  await makeTenant(manager, tenant, { members: [{ name: "alice", role: "owner" }] });
  alice = await personFor(manager, "alice");
  const [images] = await Promise.all([
    buildStackImages(),
    runAs(alice, "apply -f - --wait", { input: manifestOf("app", {}) }),
  ]);
  admin = await withTestImage(await openCluster("app", tenant));
  await run("image", "load", images, "--cluster", "app", "-n", tenant);
  owner = await enter(alice, "app");
  application = await deployApplication({ kubectl: owner.kubectl, apply, endpoints: admin.endpoints }, 1);
});

describe("an owner", () => {
  test("applies a Namespace, a Secret and a Deployment from one file", async () => {
    const metadata = { namespace: "shop", name: "shop" };
    const objects = [
      object("v1", "Namespace", { name: "shop" }),
      object("v1", "Secret", metadata, { stringData: { PASSWORD: "sesame" } }),
      deployment(metadata, { ...idle, envFrom: [{ secretRef: { name: "shop" } }] }),
    ];
    await owner.kubectl(["apply", "-f", "-"], { input: objects.map((it) => stringify(it)).join("---\n") });
    await rolledOut("-n shop deployment/shop");
    expect(await kubectl("exec -n shop deployment/shop -- printenv PASSWORD")).toBe("sesame");
  });

  test("installs Traefik by Helm, and it serves an Ingress of its class with the certificate in a Secret", async () => {
    const chart = join(alice.folder, "traefik");
    await mkdir(join(chart, "templates"), { recursive: true });
    await writeFile(join(chart, "Chart.yaml"), stringify({ apiVersion: "v2", name: "traefik", version: "1.0.0" }));
    const templates = traefikManifests().filter(({ kind }) => kind !== "Namespace");
    await writeFile(join(chart, "templates/all.yaml"), templates.map((it) => stringify(it)).join("---\n"));
    const [program, env] = [await helmProgram(), { KUBECONFIG: owner.path, HOME: alice.folder }];
    const helm = async (...words: string[]) => (await execa(program, words, { env })).stdout;
    await helm("install", "traefik", chart, "-n", "traefik", "--create-namespace");
    expect(JSON.parse(await helm("list", "-A", "-o", "json"))).toMatchObject([{ name: "traefik", status: "deployed" }]);

    const { spec } = await get("ingress web");
    await apply(
      object(
        "networking.k8s.io/v1",
        "Ingress",
        { name: "by-traefik" },
        { spec: { ...spec, ingressClassName: "traefik" } },
      ),
    );
    const { ip } = await soon(
      "Traefik to give its address",
      async () => (await get("ingress by-traefik")).status.loadBalancer.ingress?.[0],
    );
    const { headers } = await soon("Traefik to serve", () => visit({ ...application, address: ip }, { tls: true }));
    expect(headers["x-forwarded-server"]).toMatch(/^traefik-/);
  });

  test("installs Prometheus, which finds and scrapes pods and every kubelet", async () => {
    await apply(...prometheusManifests());
    await rolledOut("-n prometheus deployment/prometheus");
    const program = `fetch("http://127.0.0.1:9090/api/v1/targets").then((reply) => reply.text()).then(console.log)`;
    async function targets() {
      const { data } = JSON.parse(await kubectl("exec -n prometheus deployment/prometheus -- node --eval", program));
      return data.activeTargets.map(
        ({ labels, health, lastError }) =>
          `${labels.job} ${labels.namespace ?? labels.instance} ${lastError || health}`,
      );
    }
    const kubelets = (await get("nodes")).items.map(({ metadata }) => `kubelets ${metadata.name} up`);
    expect(kubelets).toHaveLength(3);
    await expect
      .poll(targets, { timeout: 90_000, interval: 3000 })
      .toEqual(expect.arrayContaining([...kubelets, "pods prometheus up"]));
  });

  test("runs a log collector, which reads other pods' logs, cannot change them, and sees no other log of the node", async () => {
    await apply(...collectorManifests());
    await rolledOut("-n collector daemonset/collector");
    const inCollector = (line: string) => kubectl(`exec -n collector daemonset/collector -- ${line}`);
    const log = (await inCollector("ls /var/log/containers")).split("\n").find((name) => name.startsWith("web-"));
    expect(await inCollector(`cat /var/log/containers/${log}`)).toContain("listening");
    for (const path of [`containers/${log}`, "containers/new", "pods/new"]) {
      await expect(inCollector(`touch /var/log/${path}`)).rejects.toThrow("Read-only file system");
    }

    // It has a place for its positions, which is not the node's.
    await inCollector("touch /var/log/positions");
    expect((await inCollector("ls /var/log")).split("\n")).toEqual(["containers", "pods", "positions"]);
    const ofNode = (await onNode("worker", "ls", "/var/log")).split("\n");
    expect(ofNode).toContain("journal");
    expect(ofNode).not.toContain("positions");
  });

  test("debugs a pod with the general profile, and may trace its processes", async () => {
    const [{ metadata }] = (await get("pods -l app=web")).items;
    const image = `--image=${testImage} --image-pull-policy=IfNotPresent`;
    await kubectl(
      `debug ${metadata.name} --profile=general ${image} --target=web -c debugger -- cat /proc/1/cmdline /proc/self/status`,
    );
    const output = await soon("the debugger's output", async () => {
      const text = await kubectl(`logs ${metadata.name} -c debugger`);
      return text.includes("CapEff") && text;
    });
    expect(output).toContain("/app/server.cjs");
    const sysPtrace = 1n << 19n;
    expect(BigInt(`0x${/CapEff:\s+(\w+)/.exec(output)[1]}`) & sysPtrace).toBe(sysPtrace);
  });

  test("makes a StorageClass with Retain, whose volume outlives its claim and is bound again", async () => {
    const { claim, getClaim, start, stop, write, read } = volumesIn(owner, "default");
    await apply(
      object(
        "storage.k8s.io/v1",
        "StorageClass",
        { name: "kept" },
        { provisioner: driverName, reclaimPolicy: "Retain" },
      ),
    );
    await claim("first", "64Mi", { storageClassName: "kept" });
    await start("writer", "first");
    await write("writer", "still here");
    const { volumeName } = (await getClaim("first")).spec;
    await stop("writer");
    await kubectl("delete pvc first");
    await soon("the volume to be released", async () => (await get(`pv ${volumeName}`)).status.phase === "Released");
    expect((await get(`pv ${volumeName}`)).spec.persistentVolumeReclaimPolicy).toBe("Retain");

    await claim("second", "64Mi", { storageClassName: "kept", volumeName });
    await start("reader", "second");
    expect(await read("reader")).toBe("still here");
  });

  test("writes a Service's endpoints by hand, but none in the cloud's own networks", async () => {
    const [metadata, ports] = [{ name: "database" }, [{ port: 5432 }]];
    const labels = { "kubernetes.io/service-name": metadata.name };
    const endpointsAt = (ip: string) => [
      object("v1", "Endpoints", metadata, { subsets: [{ addresses: [{ ip }], ports }] }),
      object(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        { ...metadata, labels },
        { addressType: "IPv4", endpoints: [{ addresses: [ip] }], ports },
      ),
    ];
    await apply(object("v1", "Service", metadata, { spec: { ports } }), ...endpointsAt("192.0.2.10"));
    const { hostIP } = (await get("pods -l app=web")).items[0].status;
    for (const endpoints of [hostIP, admin.endpoints.api.address].flatMap(endpointsAt)) {
      await expect(apply(endpoints)).rejects.toThrow("outside the cloud's own networks");
    }
  });
});

describe("an administrator", () => {
  test("gives an Addon a secret, which its pod reads and the owner does not", async () => {
    const [value, metadata] = [randomUUID(), { namespace: "sendan-licence", name: "licence" }];
    await manager.create(Secrets, {
      metadata: { namespace: systemNamespace, name: "licence" },
      stringData: { key: value },
    });
    const volumes = [{ name: "licence", secret: { secretName: "licence" } }];
    const items = [
      object("v1", "Namespace", { name: metadata.namespace }),
      object("v1", "Secret", metadata, { stringData: { key: "{{ secret.key }}" } }),
      deployment(metadata, { ...idle, volumeMounts: [{ name: "licence", mountPath: "/licence" }] }, { volumes }),
    ];
    const manifests = JSON.stringify({ apiVersion: "v1", kind: "List", items });
    await manager.apply(Addons, { metadata: { name: "licence" }, spec: { secret: "licence", manifests } });
    const readKey = ["exec", "-n", metadata.namespace, "deployment/licence", "--", "cat", "/licence/key"];
    expect((await soon("the Addon's pod", () => admin.kubectl(readKey))).stdout).toBe(value);

    await expect(owner.kubectl(readKey)).rejects.toThrow("is a system namespace");
    const secrets = await listedSecrets();
    expect(Object.keys(secrets)).toContain("sendan-licence/licence");
    expect(holding(secrets, value)).toEqual([]);
  });

  test("sets the default certificate, which the ingress serves and the owner cannot read", async () => {
    const [authority, servername] = [await createAuthority("company", hour), "any.company.test"];
    const pair = await issue(authority, {
      commonName: "default",
      hosts: [servername],
      usages: ["server"],
      lifetimeMs: hour,
    });
    const files = Object.keys(pair).map((part) => [part, join(alice.folder, `default.${part}`)]);
    for (const [part, path] of files) await writeFile(path, pair[part]);
    const flags = files.map(([part, path]) => `--${part}=${path}`);
    await admin.kubectl(["-n", "kube-system", "create", "secret", "tls", "default-certificate", ...flags]);
    const keyLine = pair.key.split("\n")[2];
    expect(holding(await listedSecrets(), keyLine)).toEqual([]);

    await soon("the certificate to be served", async () => {
      const socket = connect({ host: application.address, port: 443, servername, ca: authority.cert });
      return once(socket, "secureConnect").finally(() => socket.destroy());
    });
    await expect(get("secret -n kube-system default-certificate")).rejects.toThrow("are for administrators");
    expect(holding(await listedSecrets(), keyLine)).toEqual([]);
  });

  test("runs a privileged pod with the node's files, which the owner cannot enter", async () => {
    const container = {
      ...idle,
      securityContext: { privileged: true },
      volumeMounts: [{ name: "node", mountPath: "/node" }],
    };
    const spec = podSpec(container, { volumes: [{ name: "node", hostPath: { path: "/" } }] });
    await admin.kubectl(["create", "namespace", "tools"]);
    await admin.kubectl(["label", "namespace", "tools", `${privileged.label}=${privileged.value}`]);
    await soon("the namespace's account", () => get("serviceaccount -n tools default"));
    await admin.apply(object("v1", "Pod", { namespace: "tools", name: "root" }, { spec }));
    const readId = ["exec", "-n", "tools", "root", "--", "cat", "/node/etc/machine-id"];
    const { stdout } = await soon("the pod", () => admin.kubectl(readId));
    expect(stdout).toBe((await onNode("worker", "cat", "/etc/machine-id")).trim());
    await expect(owner.kubectl(readId)).rejects.toThrow("is a system namespace");
  });
});

test("no Secret that an owner lists has the storage token, a CHAP secret, or a private key but her own", async () => {
  const { token } = secretText(
    await manager.get(Secrets, { namespace: systemNamespace, name: `${tenant}.app.storage` }),
  );
  const keys = JSON.parse(await onNode("worker", "cat", sealKeysFile));
  const [attached] = await admin.client.list(Secrets, { namespace: driverNamespace });
  const chap = unseal(keys, chapPurpose, secretText(attached).secret).toString();

  const secrets = await listedSecrets();
  expect(Object.keys(secrets)).toContain(`${driverNamespace}/${attached.metadata.name}`);
  expect(holding(secrets, token)).toEqual([]);
  expect(holding(secrets, chap)).toEqual([]);
  expect(holding(secrets, "PRIVATE KEY")).toEqual(["default/web"]);
});

describe("an owner's operator", () => {
  const seen = () => get("report seen");
  const greeting = (version: string, name: string, spec: object) =>
    object(`${group}/${version}`, "Greeting", { name }, { spec });
  const newPod = (name: string) => apply(object("v1", "Pod", { name }, { spec: podSpec(idle) }));
  const systemPods = () => admin.client.list(Pods, { namespace: "kube-system" });

  beforeAll(async () => {
    await apply(...(await operatorManifests()));
    await rolledOut("-n greeter deployment/greeter");
    await soon("the operator to register itself", seen);
  });

  test("leads by a Lease in kube-system", async () => {
    const [pod] = (await get("pods -n greeter")).items;
    expect((await get(`lease -n ${lease.namespace} ${lease.name}`)).spec.holderIdentity).toBe(pod.metadata.name);
  });

  test("serves an aggregated API, which is told who calls", async () => {
    expect((await seen()).caller).toBe("system:serviceaccount:sendan-owners:alice");
  });

  test("watches Secrets in all namespaces", async () => {
    await apply(
      object("v1", "Namespace", { name: "later" }),
      object("v1", "Secret", { namespace: "later", name: "new" }),
    );
    await expect.poll(async () => (await seen()).secrets, { timeout: 30_000, interval: 1000 }).toContain("later/new");
  });

  test("has its resources defaulted, validated and converted", async () => {
    await apply(greeting("v2", "plain", {}), greeting("v1", "old", { text: "good day" }));
    expect((await get(`greetings.v1.${group} plain`)).spec).toEqual({ text: "hello" });
    expect((await get(`greetings.v2.${group} old`)).spec).toEqual({ message: "good day" });
    await expect(apply(greeting("v1", "rude", { text: "go away" }))).rejects.toThrow("that is rude");
  });

  test("changes members' pods, whoever makes them, and is not asked about the system's", async () => {
    await newPod("by-hand");
    await apply(deployment({ name: "by-controller" }, idle));
    const [made] = await soon("the Deployment's pod", async () => {
      const { items } = await get("pods -l app=by-controller");
      return items.length > 0 && items;
    });
    for (const pod of [made, await get("pod by-hand")]) expect(pod.metadata.annotations).toHaveProperty([stamp]);

    await admin.kubectl(["rollout", "restart", "-n", "kube-system", "daemonset/csi-node"]);
    await admin.kubectl(["rollout", "status", "-n", "kube-system", "daemonset/csi-node", "--timeout=90s"]);
    expect((await systemPods()).filter(({ metadata }) => metadata.annotations?.[stamp])).toEqual([]);
    expect((await seen()).stamped).toEqual(["default"]);
  });

  test("stops members' pods while it is down, but not the healing of a worker", async () => {
    await kubectl("scale -n greeter deployment/greeter --replicas=0");
    await kubectl("wait -n greeter pod --all --for=delete --timeout=90s");
    await expect(newPod("refused")).rejects.toThrow(`failed calling webhook "stamp.${group}"`);

    const [victim] = await admin.names("worker");
    await run("machine", "kill", victim, "-n", tenant);
    await admin.settled([victim], 4 * 60_000);
    const [replacement] = await admin.names("worker");
    const there = (await systemPods()).filter(
      ({ spec, status }) => spec.nodeName === replacement && status.phase === "Running",
    );
    expect(there.map(({ metadata }) => metadata.generateName)).toEqual(
      expect.arrayContaining(["csi-node-", "kube-proxy-", "overlay-"]),
    );

    await kubectl("delete mutatingwebhookconfiguration greeter");
    await soon("pods to be taken again", () => newPod("taken"));
  });
});
