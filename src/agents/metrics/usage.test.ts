import { expect, test } from "vitest";
import { metricsObject, parseSummary } from "./usage.js";

const time = "2030-01-01T12:00:00Z";
const running = { name: "app", cpu: { time, usageNanoCores: 0 }, memory: { workingSetBytes: 1025 } };
const app = [{ name: "app", usage: { cpu: "0n", memory: "2Ki" } }];

test.each([
  ["an idle container", [running], app],
  ["a container that has ended", [running, { ...running, name: "init", memory: { workingSetBytes: 0 } }], app],
  ["a container with no CPU rate yet", [running, { ...running, name: "new", cpu: { time } }], undefined],
  ["a container with no memory figure", [running, { name: "new" }], undefined],
  ["no container", [], undefined],
])("a pod with %s", (_, containers, expected) => {
  const { pods } = parseSummary({ pods: [{ podRef: { namespace: "a", name: "b" }, containers }] });
  expect(pods.get("a/b")?.containers).toEqual(expected);
});

test("a pod gets its newest figures, and never those of an earlier pod of its name", () => {
  const pod = { metadata: { name: "db-0", creationTimestamp: time } };
  const after = (seconds: number) => ({ at: Date.parse(time) + seconds * 1000, containers: app });
  expect(metricsObject(pod, [after(-1)])).toBeUndefined();
  expect(metricsObject(pod, [after(5), after(9), after(-1)])).toMatchObject({ timestamp: "2030-01-01T12:00:09Z" });
});
