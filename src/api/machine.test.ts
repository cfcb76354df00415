import { expect, test } from "vitest";
import { template, templateHash } from "./machine.js";

const plain = {
  version: "1.33.4",
  image: "kubernetes-1.33.4",
  flavor: "small",
  bootstrapRevision: 1,
  certificateLifetime: "365d",
};
const full = {
  ...plain,
  labels: { team: "shop", disk: "ssd" },
  taints: [
    { key: "gpu", effect: "NoSchedule" },
    { key: "batch", value: "yes", effect: "NoExecute" },
  ],
  etcdQuotaMiB: 2048,
  restore: "r1",
};
const oidc = { issuer: "https://login.test", clientId: "shop", usernameClaim: "sub" };

// If this fails, the change would replace every machine of every fleet. Change the code, never these values.
test("a template has the hash that it had in every earlier release", () => {
  expect([templateHash(plain), templateHash(full)]).toEqual(["c7f5f65a72", "db5c91ca50"]);
});

test("a field that a later release adds, another order or an empty list changes no hash", () => {
  const reordered = { ...full, labels: { disk: "ssd", team: "shop" }, taints: full.taints.toReversed() };
  expect(templateHash({ ...reordered, addedLater: "its default" })).toBe(templateHash(full));
  expect(templateHash({ ...plain, labels: {}, taints: [] })).toBe(templateHash(plain));
});

test.each(Object.keys(template.shape))("the hash tells %s from no field, and from every other field", (field) => {
  const samples = { labels: full.labels, taints: full.taints, oidc };
  const hashWith = (name) => templateHash({ ...plain, [name]: samples[name] ?? 8192 });
  const others = Object.keys(template.shape).filter((name) => name !== field);
  const advice = "add [name, value] to templateHash, only when it is set";
  expect([templateHash(plain), ...others.map(hashWith)], advice).not.toContain(hashWith(field));
});

test.each(Object.keys(template.shape.oidc.unwrap().shape))(
  "a machine with another oidc.%s is another machine",
  (field) => {
    expect(templateHash({ ...full, oidc: { ...oidc, [field]: "other" } })).not.toBe(templateHash({ ...full, oidc }));
  },
);
