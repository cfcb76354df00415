import { expect, test } from "vitest";
import { clusterWith } from "../../../test/support/decisions.js";
import { secretReaders } from "./watches.js";

test("a shared Secret wakes only the clusters that get an Addon which names it", () => {
  const clusters = ["shop", "blog"].map((name) => ({ ...clusterWith(), metadata: { name, namespace: name } }));
  const clusterSelector = { matchLabels: { "sendan.dev/tenant": "shop" } };
  const addons = [
    { metadata: { name: "logs" }, spec: { secret: "logs-token", clusterSelector } },
    { metadata: { name: "dns" }, spec: {} },
  ];
  const store = { list: ({ plural }) => ({ addons, clusters })[plural], get: () => undefined };
  const woken = (name) => secretReaders({ store }, { metadata: { name } })?.map(({ metadata }) => metadata.name);
  expect(woken("logs-token")).toEqual(["shop"]);
  expect(woken("another")).toBeUndefined();
});
