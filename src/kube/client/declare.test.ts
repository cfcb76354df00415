import { expect, test } from "vitest";
import { declaredOver } from "./declare.js";

const file = (fields, metadata = {}) => ({ metadata: { name: "a", ...metadata }, ...fields });

test("removes a label that the file dropped, and keeps another writer's", () => {
  const live = declaredOver(undefined, file({}, { labels: { ours: "1" } }));
  live.metadata.labels.theirs = "1";
  expect(declaredOver(live, file({})).metadata.labels).toEqual({ theirs: "1" });
});

test("carries on from what kubectl applied", () => {
  const spec = { kept: 1, dropped: 1 };
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify(file({ spec })) };
  const live = file({ spec: { ...spec, theirs: 1 } }, { annotations });
  expect(declaredOver(live, file({ spec: { kept: 2 } })).spec).toEqual({ kept: 2, theirs: 1 });
});

test("copies no value into its annotation", () => {
  const { metadata } = declaredOver(undefined, file({ stringData: { password: "hunter2" }, list: ["hunter2"] }));
  expect(JSON.stringify(metadata)).toContain("password");
  expect(JSON.stringify(metadata)).not.toContain("hunter2");
});

test.each(["not JSON", "null"])("removes nothing when its annotation is %s", (text) => {
  const live = file({ spec: { old: 1 } }, { annotations: { "sendan.dev/applied-fields.v1": text } });
  expect(declaredOver(live, file({ spec: { new: 1 } })).spec).toEqual({ old: 1, new: 1 });
});
