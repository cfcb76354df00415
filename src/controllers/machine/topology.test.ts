import { expect, test } from "vitest";
import { topologyLabels } from "./topology.js";

test.each([
  [undefined, []],
  [{ region: "RegionOne" }, ["region=RegionOne"]],
  [{ region: "One", zone: "Hall 2 (east)" }, ["region=One", "zone=Hall-2--east"]],
])("a server at %j gives its Node %j", (identity, labels) => {
  const pairs = Object.entries(topologyLabels({ identity })).map((pair) => pair.join("="));
  expect(pairs).toEqual(labels.map((label) => `topology.kubernetes.io/${label}`));
});
