import { expect, test } from "vitest";
import { isOomKill, isUnexplainedKill } from "./containers.js";

const limited = { resources: { limits: { memory: "64Mi" } } };
const sigkill = { reason: "Error", exitCode: 137 };
const resizing = (restartPolicy) => ({ ...limited, resizePolicy: [{ resourceName: "memory", restartPolicy }] });

test.each([
  ["what the runtime calls one", true, { reason: "OOMKilled", exitCode: 137 }, { livenessProbe: {} }, {}],
  ["a SIGKILL under a limit", true, sigkill, limited, {}],
  ["a SIGKILL with a readiness probe", true, sigkill, { ...limited, readinessProbe: {} }, {}],
  ["a SIGKILL where a resize restarts nothing", true, sigkill, resizing("NotRequired"), {}],
  ["a SIGKILL where a resize restarts", false, sigkill, resizing("RestartContainer"), {}],
  ["a SIGKILL with no limit", false, sigkill, {}, {}],
  ["a SIGKILL with a liveness probe", false, sigkill, { ...limited, livenessProbe: {} }, {}],
  ["a SIGKILL with a startup probe", false, sigkill, { ...limited, startupProbe: {} }, {}],
  ["a SIGKILL with a postStart hook", false, sigkill, { ...limited, lifecycle: { postStart: {} } }, {}],
  ["an eviction", false, sigkill, limited, { status: { reason: "Evicted" } }],
  ["a deletion", false, sigkill, limited, { metadata: { deletionTimestamp: "2026-03-01T12:00:00Z" } }],
  ["a container that the kubelet lost", false, { reason: "ContainerStatusUnknown", exitCode: 137 }, limited, {}],
  ["a crash", false, { reason: "Error", exitCode: 1 }, limited, {}],
])("%s is an OOM kill: %s", (_, expected, end, container, rest) => {
  const pod = { metadata: {}, spec: { containers: [{ name: "app", ...container }] }, ...rest };
  expect(isOomKill(end, pod, "app")).toBe(expected);
});

test.each([
  [{ ...limited, livenessProbe: {} }, true],
  [limited, false],
  [{ ...resizing("RestartContainer"), livenessProbe: {} }, false],
])("a SIGKILL of %j is left to its probes to explain: %s", (container, expected) => {
  const pod = { metadata: {}, spec: { containers: [{ name: "app", ...container }] } };
  expect(isUnexplainedKill(sigkill, pod, "app")).toBe(expected);
});
