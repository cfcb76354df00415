import fc from "fast-check";
import { expect, test } from "vitest";
import { deployment, object, using } from "../../test/support/rightsize.js";
import { advise, MiB } from "./index.js";

const scaler = (spec, kind = "HorizontalPodAutoscaler", target = "{kind: Deployment, name: web}") =>
  object(kind, `{scaleTargetRef: ${target}, ${spec}}`);
const onCpu = (percent) => `metrics: [{resource: {name: cpu, target: {averageUtilization: ${percent}}}}]`;
const web = (options?) => deployment("requests: {cpu: 1, memory: 110Mi}", options);
const proxy = { name: "proxy", resources: { requests: { cpu: "1" } } };

function advised(objects, cpu = 400, settings = {}) {
  const { recommendations, changes } = advise({ usage: [using(100, { cpu })], objects, canEdit: () => true }, settings);
  return { ...recommendations[0], written: changes.map(({ path, value }) => [path.slice(-2).join("."), value]) };
}

test.each([
  ["an HPA", scaler(onCpu(40)), ["target.averageUtilization", 91]],
  ["autoscaling/v1", scaler("targetCPUUtilizationPercentage: 40"), ["spec.targetCPUUtilizationPercentage", 91]],
  [
    "KEDA",
    scaler("triggers: [{type: cpu, metricType: Utilization, metadata: {value: '40'}}]", "ScaledObject"),
    ["metadata.value", "91"],
  ],
])("writes the target of %s together with the request", (_, autoscaler, target) => {
  const { cpu, written } = advised([web(), autoscaler]);
  expect(written).toEqual([["requests.cpu", "440m"], target]);
  expect(cpu.targets).toMatchObject([{ current: 40, recommended: 91 }]);
});

test("counts the whole pod's requests, unless the target is one container's", () => {
  const ofApp = "metrics: [{containerResource: {name: cpu, container: app, target: {averageUtilization: 40}}}]";
  const target = (spec) => advised([web({ others: [proxy] }), scaler(spec)]).cpu.targets[0].recommended;
  expect([target(onCpu(40)), target(ofApp)]).toEqual([56, 91]);
});

test("scales at the same load as before, and before a replica is above its request", () => {
  const property = fc.property(fc.integer({ min: 20, max: 90 }), fc.integer({ min: 1, max: 1500 }), (percent, use) => {
    const { cpu } = advised([web(), scaler(onCpu(percent))], use);
    const target = cpu.targets?.[0].recommended ?? percent;
    expect(Math.abs(target - (1000 * percent) / cpu.recommended)).toBeLessThanOrEqual(0.5);
    expect(target).toBeLessThan(100);
  });
  fc.assert(property, { seed: 1 });
});

test("sees the HPA of a Rollout that runs the Deployment's template", () => {
  const rollout = object("Rollout", "{replicas: 6, workloadRef: {kind: Deployment, name: web}}");
  const { cpu } = advised([web({ replicas: 0 }), rollout, scaler(onCpu(40), undefined, "{kind: Rollout, name: rule}")]);
  expect(cpu).toMatchObject({ targets: [{ recommended: 91 }], freed: 6 * 560 });
});

test("writes a ScaledObject's target, and not that of the HPA which KEDA makes of it", () => {
  const keda = scaler("triggers: [{type: cpu, metricType: Utilization, metadata: {value: 40}}]", "ScaledObject");
  const made = { ...scaler(onCpu(40)), metadata: { name: "keda-hpa-rule" } };
  expect(advised([web(), keda, made]).cpu.targets).toMatchObject([{ autoscaler: "ScaledObject rule" }]);
});

test("with --allow-hpa, keeps the target and puts typical use at it", () => {
  expect(advised([web(), scaler(onCpu(50))], 400, { allowHpa: true }).written).toEqual([["requests.cpu", "800m"]]);
});

test.each([
  ["", ["memory", "cpu"]],
  ["updatePolicy: {updateMode: Initial}", ["memory", "cpu"]],
  ["updatePolicy: {updateMode: 'Off'}", []],
  ["resourcePolicy: {containerPolicies: [{containerName: '*', controlledResources: [memory]}]}", ["memory"]],
  ["resourcePolicy: {containerPolicies: [{containerName: '*'}, {containerName: app, mode: 'Off'}]}", []],
])("leaves to a VPA with {%s} the requests that it sets", (spec, left) => {
  const advice = advised([
    web(),
    object("VerticalPodAutoscaler", `{targetRef: {kind: Deployment, name: web}, ${spec}}`),
  ]);
  expect(["memory", "cpu"].filter((resource) => advice[resource].reason?.includes("VerticalPodAutoscaler"))).toEqual(
    left,
  );
  expect(advice.memory.current).toBe(110 * MiB);
});
