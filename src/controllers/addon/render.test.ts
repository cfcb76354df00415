import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { clusterWith } from "../../../test/support/decisions.js";
import { satisfies } from "../../domain/manifests.js";
import { render } from "./render.js";

const configMap = (data) => `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: ${data}\n`;
const secrets = { "default.shop.login": { token: "hunter2" } };
const outcome = (manifests, spec = {}, version = "1.33.4", catalogue = []) =>
  render(
    { addon: { metadata: { name: "dns" }, spec: { manifests, ...spec } }, edition: "one" },
    { cluster: clusterWith(), version, catalogue, readSecret: (name) => secrets[name] },
  );
const rendered = (...args) => outcome(...args).objects;

test("fills in values and facts of the cluster, labels the object, and skips empty documents", () => {
  const manifests = `---\n${configMap('{a: "{{ values.x }} in {{cluster.name}}"}')}---\n`;
  expect(rendered(manifests, { values: { x: "one" } })).toMatchObject([
    { data: { a: "one in shop" }, metadata: { labels: { "sendan.dev/addon": "dns" } } },
  ]);
});

test.each([
  ["1.33.4", "patch"],
  ["1.33.40", "minor"],
  ["1.34.3", "common"],
])("takes the first values that match %s", (version, x) => {
  const entries = Object.entries({ "1.3": "never", "1.33.4": "patch", "1.33": "minor" });
  const spec = { values: { x: "common" }, versions: entries.map(([version, x]) => ({ version, values: { x } })) };
  expect(rendered(configMap('{a: "{{ values.x }}"}'), spec, version)[0].data.a).toBe(x);
});

test("any value stays the text that it is", () => {
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom('"\nb: 1', "{{ cluster.name }}", "$&"));
  const property = fc.property(text, (x) => {
    expect(rendered(configMap('{a: "{{ values.x }}"}'), { values: { x } })[0].data).toEqual({ a: x });
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  [configMap('{a: "{{ values.constructor }}"}'), "values.constructor has no value for Kubernetes 1.33.4"],
  ["kind: ConfigMap", "document 1 needs an apiVersion"],
  ["a: [", "spec.manifests: "],
  ["&a {kind: *a}", "circular"],
  ["just text", "document 1 needs an apiVersion"],
  ["{kind: List, items: [null]}", "document 1 needs an apiVersion"],
  [undefined, "it has no manifests for Kubernetes 1.33.4"],
])("names what is wrong with %j", (manifests, message) => {
  expect(outcome(manifests).problem).toContain(message);
});

test("dropping a field makes the live object fall short", () => {
  expect(satisfies(rendered(configMap("{a: x, b: y}"))[0], rendered(configMap("{a: x}"))[0])).toBe(false);
});

test.each([
  [{ a: 1, added: 2 }, { a: 1 }, true],
  [{}, { a: false, b: "", c: [], d: {} }, true],
  [{ a: [{ b: 1, added: 2 }] }, { a: [{ b: 1 }] }, true],
  [{ a: [1, 2] }, { a: [1] }, false],
  [{ a: true }, { a: false }, false],
])("whether %j satisfies %j: %s", (live, wanted, answer) => {
  expect(satisfies(live, wanted)).toBe(answer);
});

test.each([
  ["1.33.4", "old"],
  ["1.34.3", "common"],
])("takes the manifests for %s", (version, a) => {
  const spec = { versions: [{ version: "1.33", manifests: configMap("{a: old}") }] };
  expect(rendered(configMap("{a: common}"), spec, version)).toMatchObject([{ data: { a } }]);
});

test("reads what `kubectl get -o yaml` prints, also when saved with a BOM and CRLF", () => {
  const list = `apiVersion: v1\nkind: List\nitems:\n- ${configMap("{a: x}").trim().replaceAll("\n", "\n  ")}\n`;
  expect(rendered(`\ufeff${list.replaceAll("\n", "\r\n")}`)).toEqual(rendered(configMap("{a: x}")));
});

describe("a secret value", () => {
  const spec = { secret: "{{ cluster.namespace }}.{{ cluster.name }}.login" };
  const secret = (name, text) =>
    `{apiVersion: v1, kind: Secret, metadata: {name: "${name}"}, stringData: {a: "${text}"}}`;

  test("goes into a Secret's data, and leaves no trace in its metadata", () => {
    const [before] = rendered(secret("a", "{{ secret.token }}"), spec);
    expect(before.data).toEqual({ a: btoa("hunter2") });
    secrets["default.shop.login"].token = "hunter3";
    const [after] = rendered(secret("a", "{{ secret.token }}"), spec);
    expect([after.data, after.metadata]).toEqual([{ a: btoa("hunter3") }, before.metadata]);
  });

  test.each([
    [configMap('{a: "{{ secret.token }}"}'), "only in the stringData of a Secret"],
    [secret("{{ secret.token }}", "x"), "only in the stringData of a Secret"],
    [secret("a", "{{ secret.other }}"), "secret.other has no value"],
  ])("is refused in %j", (manifests, message) => {
    expect(outcome(manifests, spec).problem).toContain(message);
  });

  test("is waited for", () => {
    expect(outcome(secret("a", "x"), { secret: "other" })).toMatchObject({
      objects: [],
      awaits: "waiting for the Secret other in the manager's sendan-system",
    });
  });
});

test("the same manifests are filled in afresh for each set of values, even one that reads like its placeholder", () => {
  const texts = ["{{ values.x }}", "one", "two"];
  expect(texts.map((x) => rendered(configMap('{a: "{{ values.x }}"}'), { values: { x } })[0].data.a)).toEqual(texts);
});
