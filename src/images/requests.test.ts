import { expect, test } from "vitest";
import { checkRequest, choicesAfter } from "./requests.js";

test.each([
  { version: "1.32.13" },
  { version: "1.37.0", containerd: "stable" },
  { version: "1.104.2", etcd: "3.6.14", containerd: "2.10.0", runc: "default", coredns: "1.14.7" },
])("takes %j", (request) => {
  expect(() => checkRequest(request)).not.toThrow();
});

test.each([
  [{ version: "2.0.0" }, "that is not a release"],
  [{ version: "1.035.0" }, "that is not a release"],
  [{ version: "1.38.0-alpha.1" }, "that is not a release"],
  [{ version: "1.38.0", containerd: "1.7.28" }, "it needs containerd 2"],
  [{ version: "1.38.0", containerd: "stable" }, "it needs containerd 2"],
  [{ version: "1.35.0", etcd: "3.7.0" }, 'etcd "3.7.0". Name a release from 3.5.16 and below 3.7'],
  [{ version: "1.35.0", etcd: "3.5.9" }, "from 3.5.16"],
  [{ version: "1.35.0", runc: "../1.2.3" }, "such as 1.3.6"],
  [{ version: "1.35.0", coredns: "stable" }, "or write default."],
])("refuses %j", (request, cause) => {
  expect(() => checkRequest(request)).toThrow(cause);
});

test("an image keeps a choice until another is made, or the default is asked for", () => {
  const before = { etcd: "3.5.33", runc: "stable", coredns: "1.14.7" };
  expect(choicesAfter(before, { runc: "1.4.1", coredns: "default" })).toStrictEqual({ etcd: "3.5.33", runc: "1.4.1" });
});
