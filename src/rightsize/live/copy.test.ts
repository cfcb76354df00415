import { expect, test } from "vitest";
import { parse } from "yaml";
import { deployment } from "../../../test/support/rightsize.js";
import { isExposed, scratchCopy } from "./copy.js";
import { chooseScope } from "./scope.js";

const object = (kind, rest = "{}") => ({ kind, metadata: { name: "db", namespace: "shop" }, ...parse(rest) });
const copyOf = (objects, host?) => scratchCopy(objects, { from: "shop", to: "copy", host });
const ingress = object(
  "Ingress",
  "spec: {defaultBackend: {}, rules: [{host: shop.example}, {host: test.example}, {}]}",
);
const published = object(
  "Service",
  "spec: {type: LoadBalancer, externalIPs: [192.0.2.1], clusterIP: 10.0.0.9, ports: [{port: 80, nodePort: 30080}]}",
);

test("moves objects to the scratch namespace, without what a server added", () => {
  const exported = object(
    "ConfigMap",
    "{metadata: {name: a, namespace: shop, uid: u, ownerReferences: [{}]}, status: {}}",
  );
  expect(copyOf([exported])).toEqual([{ kind: "ConfigMap", metadata: { name: "a", namespace: "copy" } }]);
});

test("leaves out whatever claims a host name", () => {
  const others = ["HTTPRoute", "Route", "Gateway", "IngressRouteTCP", "VirtualService"].map((kind) => object(kind));
  expect(copyOf([ingress, ...others])).toEqual([]);
});

test("keeps only the Ingress rule that --url needs", () => {
  expect(copyOf([ingress], "test.example")[0].spec).toEqual({ rules: [{ host: "test.example" }] });
});

test("knows when no URL could reach the copy", () => {
  const manifests = [[ingress], [published], [deployment("{}", { pod: { hostNetwork: true } })], [deployment()]];
  expect(manifests.map((objects) => isExposed(copyOf(objects, "other.example")))).toEqual([false, true, true, false]);
});

test("publishes a Service only for --url, and never at the real one's address", () => {
  expect(copyOf([published])[0].spec).toEqual({ ports: [{ port: 80 }] });
  expect(copyOf([published], "node")[0].spec).toEqual({ type: "LoadBalancer", ports: [{ port: 80, nodePort: 30080 }] });
});

test.each([
  ["Service", "spec: {clusterIP: None}", { spec: { clusterIP: "None" } }],
  ["CronJob", "spec: {}", { spec: { suspend: true } }],
  ["PersistentVolumeClaim", "spec: {volumeName: real, storageClassName: fast}", { spec: { storageClassName: "fast" } }],
  [
    "RoleBinding",
    "subjects: [{namespace: shop}, {namespace: ci}]",
    { subjects: [{ namespace: "copy" }, { namespace: "ci" }] },
  ],
])("makes a %s fit for a copy", (kind, rest, expected) => {
  expect(copyOf([object(kind, rest)])).toEqual([{ kind, metadata: { name: "db", namespace: "copy" }, ...expected }]);
});

test.each([
  ["db.shop", "db.copy"],
  ["mysql://user@db.shop:3306/shop", "mysql://user@db.copy:3306/shop"],
  ["db-0.db.shop.svc.cluster.local,db-1.db.shop.svc", "db-0.db.copy.svc.cluster.local,db-1.db.copy.svc"],
  ["db.shop.example.com", "db.shop.example.com"],
  ["cache.shop.svc", "cache.shop.svc"],
  ["my-db.shop db.shop-2", "my-db.shop db.shop-2"],
])("points %s at the copy's Service, if it is one of the manifest's", (address, expected) => {
  const secret = { ...object("Secret"), data: { address: btoa(`\xff ${address}`) } };
  const [, plain, encoded] = copyOf([object("Service"), { ...object("ConfigMap"), data: { address } }, secret]);
  expect([plain.data.address, atob(encoded.data.address)]).toEqual([expected, `\xff ${expected}`]);
});

test("deploys what pods depend on first, and leaves the manifest as it was", () => {
  const objects = [deployment(), published, object("LimitRange")];
  const before = structuredClone(objects);
  expect(copyOf(objects).map(({ kind }) => kind)).toEqual(["Service", "LimitRange", "Deployment"]);
  expect(objects).toEqual(before);
});

const [inShop, inBlog] = ["shop", "blog"].map((namespace) => deployment("{}", { name: namespace, namespace }));

test.each([
  [{ objects: [deployment()] }, "mine", ["web"]],
  [{ objects: [inShop, deployment()] }, "shop", ["shop", "web"]],
  [{ objects: [inShop, inBlog], namespace: "blog" }, "blog", ["blog"]],
  [{ objects: [inShop, deployment()], only: ["web"] }, "shop", ["web"]],
])("finds the namespace and workloads of a run (%#)", (choice, home, sized) => {
  const scope = chooseScope({ ...choice, defaultNamespace: "mine" });
  expect([scope.home, scope.sized.map(({ name }) => name)]).toEqual([home, sized]);
});

test.each([
  [{ objects: [inShop, inBlog] }, "Pick one namespace with -n"],
  [{ objects: [inShop], only: ["web"] }, "has only shop"],
  [{ objects: [{ ...deployment(), kind: "Job" }] }, "no workload that keeps running"],
  [{ objects: [deployment("limits: {memory: 300m}")] }, "Did you mean 300Mi?"],
])("refuses a run that cannot work (%#)", (choice, message) => {
  expect(() => chooseScope({ ...choice, defaultNamespace: "mine" })).toThrow(message);
});
