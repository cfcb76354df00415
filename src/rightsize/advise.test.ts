import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { adviceFor, deployment, object, repeat, using } from "../../test/support/rightsize.js";
import { mostOomRaises } from "./decide.js";
import { advise, MiB } from "./index.js";

const saying = (text) => expect.stringContaining(text);
const range = (rule) => object("LimitRange", `limits: [${rule}]`);
const quota = (spec, more) => object("ResourceQuota", spec, more);
const sidecar = { name: "proxy", resources: { requests: { memory: "50Mi" } } };
const init = (memory) => ({ name: "migrate", resources: { requests: { memory } } });
const recreate = { type: "Recreate" };
const at200 = (options) => deployment("requests: {memory: 200Mi}", options);

describe("never advises what the API would refuse, and says what capped the value", () => {
  const limited = deployment("{requests: {memory: 200Mi}, limits: {memory: 300Mi}}");
  test.each([
    ["the limit", 500, 300, [limited]],
    ["the limit", 500, 286, [deployment("{requests: {memory: 200Mi}, limits: {memory: 300M}}")]],
    ["default limit", 500, 256, [at200(), range("{type: Container, default: {memory: 256Mi}}")]],
    ["minimum of LimitRange rule", 20, 64, [at200(), range("{type: Container, min: {memory: 64Mi}}")]],
    ["ratio", 20, 150, [limited, range("{type: Container, maxLimitRequestRatio: {memory: 2}}")]],
    ["maximum", 500, 350, [at200({ others: [sidecar] }), range("{type: Pod, max: {memory: 400Mi}}")]],
    [
      "the pod's own request",
      500,
      250,
      [at200({ others: [sidecar], pod: { resources: { requests: { memory: "300Mi" } } } })],
    ],
    [
      "ResourceQuota rule",
      500,
      300,
      [at200({ replicas: 3, strategy: recreate }), quota("hard: {requests.memory: 900Mi}")],
    ],
    ["rollout's surge", 500, 225, [at200({ replicas: 3 }), quota("hard: {requests.memory: 900Mi}")]],
    [
      "rollout's surge",
      500,
      250,
      [at200({ replicas: 2, strategy: { rollingUpdate: { maxSurge: "100%" } } }), quota("hard: {memory: 1000Mi}")],
    ],
    [
      "rollout's surge",
      500,
      400,
      [
        at200({ strategy: recreate }),
        deployment("requests: {memory: 300Mi}", { name: "db" }),
        quota("hard: {memory: 1000Mi}"),
      ],
    ],
    [
      "ResourceQuota rule",
      500,
      300,
      [at200({ strategy: recreate }), quota("hard: {memory: 1000Mi}", { status: { used: { memory: "900Mi" } } })],
    ],
  ])("%s turns %dMi into %dMi", (cause, use, request, objects) => {
    const { memory } = adviceFor(using(use), objects);
    expect(memory).toMatchObject({ recommended: request * MiB, cappedBy: saying(cause), notes: [saying(cause)] });
    expect(memory.limit).toBeUndefined();
  });

  test.each([
    ["another namespace", quota("hard: {memory: 200Mi}", { metadata: { name: "q", namespace: "other" } })],
    ["another scope", quota("{hard: {memory: 200Mi}, scopes: [Terminating]}")],
    [
      "another priority",
      quota(
        "{hard: {memory: 200Mi}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}}",
      ),
    ],
  ])("ignores the quota of %s", (_, rule) => {
    expect(adviceFor(using(500), [at200({ namespace: "shop" }), rule]).memory.recommended).toBe(500 * MiB);
  });

  test("keeps a request that is already at its limit", () => {
    const { memory } = adviceFor(using(500), [deployment("{requests: {memory: 200M}, limits: {memory: 200M}}")]);
    expect(memory).toMatchObject({ action: "keep", recommended: 200e6, notes: [saying("--limits scale")] });
  });

  test("skips when the rules leave no value", () => {
    const { memory } = adviceFor(using(100), [limited, range("{type: Container, min: {memory: 1Gi}}")]);
    expect(memory).toMatchObject({ action: "skip", reason: saying("no request fits") });
  });

  test("moves a limit only when asked, in proportion and within the LimitRange", () => {
    const scaled = (...rules) => adviceFor(using(500), [limited, ...rules], { limits: "scale" }).memory;
    expect(scaled()).toMatchObject({ recommended: 500 * MiB, limit: { recommended: 750 * MiB } });
    const capped = scaled(range("{type: Container, max: {memory: 400Mi}}"));
    expect(capped).toMatchObject({ recommended: 400 * MiB, limit: { recommended: 400 * MiB } });
  });

  test("shares one quota among all workloads, and spends what falling requests free", () => {
    const property = fc.property(fc.array(fc.integer({ min: 1, max: 900 }), { minLength: 1, maxLength: 5 }), (uses) => {
      const hard = 400 * uses.length;
      const objects = [
        ...uses.map((_, n) => at200({ name: `w${n}`, replicas: 2, strategy: recreate })),
        quota(`hard: {memory: ${hard}Mi}`),
      ];
      const usage = uses.map((use, n) => using(use, { workload: `w${n}` }));
      const { recommendations } = advise({ usage, objects }, { strategy: "median", deadBand: 0 });
      const total = recommendations.reduce((sum, { memory }) => sum + (2 * memory.recommended) / MiB, 0);
      expect(total).toBe(Math.min(hard, 2 * uses.reduce((sum, use) => sum + use)));
    });
    fc.assert(property, { seed: 1 });
  });
});

test.each(["requests", "limits"])("asks whether 300Mi was meant by 300m of memory in %s", (field) => {
  const { memory } = adviceFor(using(100), [deployment(`${field}: {memory: 300m}`)]);
  expect(memory).toMatchObject({ action: "skip", reason: `${field}.memory: 300m is 0.3 bytes. Did you mean 300Mi?` });
});

describe("skips a resource whose utilisation is the target of an autoscaler that it cannot edit", () => {
  const scaler = (spec, kind = "HorizontalPodAutoscaler", name = "web") =>
    object(kind, `{scaleTargetRef: {kind: Deployment, name: ${name}}, ${spec}}`);
  const skipped = (autoscaler, settings) => {
    const advice = adviceFor(using(100, { cpu: 100 }), [at200(), autoscaler], settings);
    return ["memory", "cpu"].filter((resource) => advice[resource].reason?.includes("replica count"));
  };

  test.each([
    ["targetCPUUtilizationPercentage: 50", ["cpu"]],
    ["metrics: [{resource: {name: memory, target: {averageUtilization: 70}}}]", ["memory"]],
    ["metrics: [{resource: {name: memory, targetAverageUtilization: 70}}]", ["memory"]],
    ["metrics: [{resource: {name: memory, target: {averageValue: 1Gi}}}]", []],
    ["metrics: [{containerResource: {name: cpu, container: app, target: {averageUtilization: 70}}}]", ["cpu"]],
    ["metrics: [{containerResource: {name: cpu, container: proxy, target: {averageUtilization: 70}}}]", []],
    ["metrics: [{type: Pods, pods: {}}]", []],
  ])("%s", (spec, resources) => {
    expect(skipped(scaler(spec))).toEqual(resources);
  });

  test("through KEDA too", () => {
    expect(skipped(scaler("triggers: [{type: memory, metricType: Utilization}]", "ScaledObject"))).toEqual(["memory"]);
  });

  test("unless told to go on, or it is another workload's", () => {
    expect(skipped(scaler("maxReplicas: 3"))).toEqual(["cpu"]);
    expect(skipped(scaler("maxReplicas: 3"), { allowHpa: true })).toEqual([]);
    expect(skipped(scaler("maxReplicas: 3", undefined, "other"))).toEqual([]);
  });
});

test("reports start-up apart, sizes the request for the steady state, and keeps the limit above both", () => {
  const objects = [deployment("{requests: {memory: 500Mi}, limits: {memory: 1000Mi}}")];
  const { memory } = adviceFor(using([400, 600, 500, ...repeat(100)]), objects, { strategy: "safe", limits: "scale" });
  expect(memory).toMatchObject({ recommended: 110 * MiB, limit: { recommended: 660 * MiB } });
  expect(memory.notes).toEqual(["start-up (45s) peaks at 600Mi; the request is for the steady 100Mi"]);
  expect(memory.after.timeAboveMs).toBe(45_000);
});

test("measures a request's gap from the samples under load, and not from those of an idle start", () => {
  const usage = using([20, 20, 20, 20, ...repeat(50)]);
  usage.memory.replicas[0].beforeLoad = 4;
  expect(adviceFor(usage).memory.after.gap).toEqual({ mean: 0, largest: 0, smallest: 0 });
});

describe("a limit that moves stays above what is needed", () => {
  const scale = { strategy: "safe", limits: "scale" };
  const startingHard = using(100, { cpu: [800, 800, ...repeat(40)] });

  test("the CPU of a start", () => {
    const { cpu } = adviceFor(startingHard, [deployment("{requests: {cpu: 1}, limits: {cpu: 2}}")], scale);
    expect(cpu).toMatchObject({ recommended: 44, limit: { recommended: 880 } });
  });

  test("all its CPU, if no start was measured", () => {
    const usage = using(100, { cpu: 40 });
    usage.cpu.missedStart = true;
    const { cpu } = adviceFor(usage, [deployment("{requests: {cpu: 1}, limits: {cpu: 2}}")], scale);
    expect(cpu).toMatchObject({ recommended: 44, limit: undefined, notes: [saying("no start was measured")] });
  });

  test("and a Guaranteed pod's request stays with it", () => {
    const advice = adviceFor(
      startingHard,
      [deployment("{requests: {cpu: 2, memory: 1Gi}, limits: {cpu: 2, memory: 1Gi}}")],
      scale,
    );
    expect(advice.cpu).toMatchObject({ recommended: 880, limit: { recommended: 880 } });
    expect(advice.qosChange).toBeUndefined();
  });

  test.each([
    [{}, "serve", 330],
    [{ JAVA_TOOL_OPTIONS: "-Xms256m -Xmx1g" }, "serve", 1280],
    [{}, "java -XX:MaxHeapSize=1073741824 -XX:MaxDirectMemorySize=256M -jar app.jar", 1536],
    [{ HEAP: "1024m" }, "java -Xmx$(HEAP) -jar app.jar", 1280],
    [{}, "java -Xmx$FROM_A_SECRET -jar app.jar", 4096],
    [{ JAVA_OPTS: "-Xmx8g" }, "serve", 4096],
    [{ JDK_JAVA_OPTIONS: "-XX:MaxRAMPercentage=50.0" }, "serve", 660],
    [{}, "/usr/bin/java -jar app.jar", 1320],
    [{ NODE_OPTIONS: "--max-old-space-size=2048" }, "serve", 2560],
    [{}, "node --max_old_space_size=800 app.js", 1000],
    [{ GOMEMLIMIT: "800MiB" }, "serve", 1000],
    [{ DOTNET_GCHeapHardLimit: "0x40000000" }, "serve", 1280],
    [{ DOTNET_GCHeapHardLimitPercent: "1E" }, "serve", 1100],
    [{}, "dotnet app.dll", 440],
  ])("the heap of %j and `%s`", (variables, command, limit) => {
    const env = Object.entries(variables).map(([name, value]) => ({ name, value }));
    const container = { env, command: command.split(" ") };
    const workload = deployment("{requests: {memory: 4Gi}, limits: {memory: 4Gi}}", { container });
    const { memory } = adviceFor(using(300), [workload], scale);
    expect([memory.recommended, memory.limit?.recommended ?? 4096 * MiB]).toEqual([330 * MiB, limit * MiB]);
  });
});

test.each([
  ["requests: {memory: 1Gi, cpu: 1}", 32, 25],
  ["{}", 32, 25],
  ["requests: {memory: 16Mi, cpu: 10m}", 16, 10],
])(
  "takes an idle container with %s no lower than the floors, and does not raise it to them",
  (resources, mebibytes, millicores) => {
    const { memory, cpu } = adviceFor(using(3, { cpu: 0.2 }), [deployment(resources)], { strategy: "safe" });
    expect([memory.recommended, cpu.recommended]).toEqual([mebibytes * MiB, millicores]);
  },
);

describe("no data gives no number", () => {
  test.each(["safe", "median", "vpa", "krr"])("with %s, and the query is printed", (strategy) => {
    const usage = [{ workload: "web", memory: { metric: "working set", replicas: [], query: "up{job='x'}" } }];
    const { recommendations, changes } = advise({ usage, objects: [at200()] }, { strategy });
    expect(recommendations[0].memory).toMatchObject({
      action: "skip",
      recommended: null,
      reason: saying("up{job='x'}"),
    });
    expect(changes).toEqual([]);
  });

  test("nor do samples that are mostly zero, and the way out is named", () => {
    expect(adviceFor(using([0, 0, 150]), [at200()]).memory.reason).toContain("Leave out those");
  });

  test("nor do samples of zero", () => {
    expect(adviceFor(using(0), [at200()], { strategy: "vpa" }).memory.recommended).toBeNull();
  });
});

describe("takes the samples of an OOM-killed container as a lower bound", () => {
  const killed = (resources, oomKills, settings) =>
    adviceFor(using(195, { oomKills }), [deployment(resources)], settings).memory;
  const tight = "{requests: {memory: 200Mi}, limits: {memory: 200Mi}}";

  test("raises, whatever the dead band says", () => {
    const advice = killed("requests: {memory: 200Mi}", { count: 1 }, { deadBand: 0.9 });
    expect(advice).toMatchObject({
      action: "raise",
      recommended: 300 * MiB,
      oomKills: 1,
      notes: [saying("lower bound")],
    });
  });

  test("raises the limit with it when asked, and otherwise says that the limit is in the way", () => {
    expect(killed(tight, { count: 1 }, { limits: "scale" }).limit.recommended).toBe(300 * MiB);
    expect(killed(tight, { count: 1 })).toMatchObject({ action: "skip", reason: saying("--limits scale") });
  });

  test("raises one that died before its first sample", () => {
    const { memory } = adviceFor(using([], { oomKills: { count: 2 } }), [deployment(tight)], { limits: "scale" });
    expect(memory.recommended).toBe(300 * MiB);
  });

  test("stops after a bounded number of rounds", () => {
    const after = (raises) => killed(tight, { count: 1, raises }, { limits: "scale" }).action;
    expect([after(mostOomRaises - 1), after(mostOomRaises)]).toEqual(["raise", "skip"]);
  });

  test("does not raise again for a kill under an earlier, lower limit", () => {
    expect(killed(tight, { count: 1, limit: 128 * MiB }, { limits: "scale" }).action).toBe("keep");
  });
});

test.each([
  ["{}", { from: "BestEffort", to: "Burstable" }],
  ["limits: {memory: 200Mi, cpu: 1}", { from: "Guaranteed", to: "Burstable" }],
  ["requests: {memory: 200Mi}", undefined],
])("reports whether a request changes the QoS class of %s", (resources, change) => {
  expect(adviceFor(using(100), [deployment(resources)]).qosChange).toEqual(change);
});

test("counts what is freed over all replicas, from the request that a lone limit implies", () => {
  const { memory } = adviceFor(using(100), [deployment("limits: {memory: 300Mi}", { replicas: 3 })]);
  expect(memory).toMatchObject({ action: "set", current: null, freed: 600 * MiB });
});

test.each([
  [
    "an init container that needs as much",
    { initContainers: [init("400Mi")] },
    0,
    "400Mi of its init container migrate",
  ],
  ["an init container that needs a part", { initContainers: [init("250Mi")] }, 450, "init container migrate"],
  ["a sidecar", { initContainers: [{ ...init("400Mi"), restartPolicy: "Always" }] }, 900, undefined],
  ["the pod's own request", { resources: { requests: { memory: "500Mi" } } }, 0, "the pod's own request of 500Mi"],
])("counts what is freed as the scheduler does, beside %s", (_, pod, freed, note) => {
  const { memory } = adviceFor(using(100), [deployment("requests: {memory: 400Mi}", { replicas: 3, pod })]);
  expect(memory).toMatchObject({ action: "lower", freed: freed * MiB, notes: note ? [saying(note)] : [] });
});

test.each([
  [{ workload: "shop" }, "no workload named shop"],
  [{ container: "db" }, "only web/app, web/proxy"],
  [{ container: undefined }, "any of web/app, web/proxy"],
])("does not guess whose samples %j are", (names, reason) => {
  const { recommendations, changes } = advise({ usage: [using(100, names)], objects: [at200({ others: [sidecar] })] });
  expect(recommendations.at(-1).memory).toMatchObject({ action: "skip", reason: saying(reason) });
  expect(changes).toEqual([]);
});

test("matches a workload's only container, in any letter case", () => {
  const advice = adviceFor(using(100, { workload: "WEB", container: undefined }), [at200()]);
  expect(advice).toMatchObject({ workload: "web", container: "app", memory: { action: "lower" } });
  expect(advise({ usage: [using(100)], objects: [at200()] }).changes).toHaveLength(1);
});

test("names the field that holds a bad quantity", () => {
  expect(() => adviceFor(using(100), [deployment("requests: {memory: 1GB}")])).toThrow(
    'Deployment web: spec.template.spec.containers[0].resources.requests.memory: "1GB" is not a quantity',
  );
});

test("shares each namespace's quota among its own workloads, of 2,000 with names that repeat", () => {
  const [template, rule] = [at200({ strategy: recreate }), quota("hard: {memory: 4150Mi}")];
  const places = Array.from({ length: 2000 }, (_, index) => ({
    name: `w${index % 20}`,
    namespace: `n${Math.floor(index / 20)}`,
  }));
  const objects = [
    ...places.map((metadata) => ({ ...template, metadata })),
    ...places.filter(({ name }) => name === "w0").map((metadata) => ({ ...rule, metadata })),
  ];
  const usage = places.map(({ name, namespace }) => ({ ...using(300), workload: name, namespace }));
  const { recommendations } = advise({ usage, objects }, { strategy: "median" });
  expect(recommendations.map(({ memory }) => memory.recommended / MiB)).toEqual(
    places.map(({ name }) => ({ w0: 300, w1: 250 })[name] ?? 200),
  );
});
