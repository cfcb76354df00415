import { expect, test } from "vitest";
import { waiting } from "../../domain/reasons/index.js";
import { conditionsFor, ready } from "../../kube/objects/conditions.js";
import { orphanAccounts } from "./survey.js";

const accounts = ["known", "newer", "gone"].map((id) => ({ id }));

test.each([
  ["has reported", ready("the cloud answers"), 2, ["gone"]],
  ["has not reported since it was resumed", ready("paused"), 1, []],
  ["cannot list its cloud", waiting("Retrying", "no answer"), 2, []],
])(
  "a cluster that may still run keeps its volumes, when its Provider, which shares the backend, %s",
  (_, condition, reportedAt, orphans) => {
    const conditions = conditionsFor(condition, { metadata: { generation: reportedAt } }, {}, 0);
    const common = { metadata: { generation: 2 }, spec: { storage: {} } };
    const other = { ...common, status: conditionsFor(ready("the cloud answers"), common, {}, 0) };
    const provider = { ...common, status: { ...conditions, unknownClusters: [{ id: "newer" }] } };
    expect(orphanAccounts([other, provider], accounts, ["known"]).map(({ id }) => id)).toEqual(orphans);
  },
);
