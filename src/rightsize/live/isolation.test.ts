import { expect, test } from "vitest";
import { deployment, object } from "../../../test/support/rightsize.js";
import { isolate, outsideHosts } from "./isolation.js";
import { Scratch } from "./scratch.js";

const fence = (objects, allowed = {}) => isolate(objects, "copy", { egress: [], kinds: [], ...allowed });
const withContainer = (container, pod = {}) => deployment("{}", { others: [{ name: "other", ...container }], pod });

test("lets a copy reach its own namespace, DNS and what is allowed, whatever the manifest's policies allow", () => {
  const own = object("NetworkPolicy", "{podSelector: {}, ingress: [{}], egress: [{}]}");
  const [first, second] = fence([own], { egress: ["test-db", "192.0.2.0/24"] }).objects;
  expect(first.spec).toEqual({
    podSelector: {},
    policyTypes: ["Egress"],
    egress: [
      { to: [{ podSelector: {} }] },
      { ports: expect.arrayContaining([{ port: 53, protocol: "UDP" }]) },
      { to: [{ namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "test-db" } } }] },
      { to: [{ ipBlock: { cidr: "192.0.2.0/24" } }] },
    ],
  });
  expect(second.spec).toEqual({ podSelector: {}, ingress: [{}] });
  expect(fence([own], { egress: ["anywhere"] }).objects).toEqual([own]);
});

test("refuses a pod that no policy holds", () => {
  expect(() => fence([deployment("{}", { pod: { hostNetwork: true } })])).toThrow("web is on its node's network");
});

test("leaves out what an operator would act on, unless its kind is named", () => {
  const objects = [
    object("SQLInstance", "{}", { apiVersion: "sql.example.test/v1" }),
    object("SealedSecret", "{}", { apiVersion: "bitnami.com/v1alpha1" }),
    object("Role", "{}", { apiVersion: "rbac.authorization.k8s.io/v1" }),
    { ...deployment(), apiVersion: "argoproj.io/v1alpha1", kind: "Rollout" },
  ];
  expect(fence(objects, { kinds: ["sealedsecret"] }).objects.slice(1)).toEqual(objects.slice(1));
});

test("puts an empty volume in the place of a shared one that could be written to", () => {
  const volumes = [
    { name: "uploads", nfs: { server: "files.test", path: "/" } },
    { name: "logs", hostPath: { path: "/var/log" } },
    { name: "secrets", csi: { driver: "store.test", readOnly: true } },
    { name: "data", persistentVolumeClaim: { claimName: "data" } },
  ];
  const volumeMounts = volumes.map(({ name }) => ({ name, readOnly: name === "logs" }));
  const { objects, emptied } = fence([withContainer({ volumeMounts }, { volumes })]);
  expect(objects[1].spec.template.spec.volumes).toEqual([{ name: "uploads", emptyDir: {} }, ...volumes.slice(1)]);
  expect(emptied).toEqual(["web/uploads"]);
});

test("finds the outside hosts that settings name, and none of their passwords", () => {
  const env = Object.entries({
    DB_HOST: "db.shop:5432",
    CACHE_HOST: "redis",
    LISTEN_ADDR: "0.0.0.0:80",
    API: "http://api.copy.svc/v1",
    VERSION: "1.2.3",
  }).map(([name, value]) => ({ name, value }));
  const objects = [
    withContainer({ env, args: ["--queue=amqp://192.0.2.7"] }),
    { kind: "Secret", metadata: { name: "db" }, data: { url: btoa("postgres://app:p@ss.word@pg.example.test/shop") } },
    object("Service", "{type: ExternalName, externalName: mail.example.test}"),
  ];
  expect(outsideHosts(objects, "copy")).toEqual(["db.shop", "192.0.2.7", "pg.example.test", "mail.example.test"]);
});

test("makes no copy that names an outside host where nothing enforces the policy, unless that is allowed", async () => {
  const manifest = [withContainer({ env: [{ name: "DB_HOST", value: "db.shop" }] })];
  const prepare = async (network, egress = []) => {
    const list = async () => [{ metadata: { name: network } }];
    const scratch = new Scratch({ discover: async () => ({ namespaced: true }), get: async () => undefined, list });
    await scratch.prepare(manifest, "shop", { egress, kinds: [] });
    return scratch.objects.map(({ kind }) => kind);
  };
  await expect(prepare("kube-flannel-ds")).rejects.toThrow("the copy could write to db.shop");
  expect(await prepare("kube-flannel-ds", ["anywhere"])).toEqual(["Deployment"]);
  expect(await prepare("cilium")).toEqual(["NetworkPolicy", "Deployment"]);
});
