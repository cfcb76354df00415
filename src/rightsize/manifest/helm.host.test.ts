import { readFile } from "node:fs/promises";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { siteOf, useRenderers } from "../../../test/support/renderers.js";
import { deploymentText, repositoryOf } from "../../../test/support/repository.js";

useRenderers();

const values = `server:
  sizing: # by guess
    requests: {cpu: 500m, memory: 1Gi}
jobs:
  resources: {}
scaling: {percentCpu: 70}
`;
const chart = {
  "chart/Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.2.3\n",
  "chart/values.yaml": values,
  "chart/templates/all.yaml": `${deploymentText("{{ .Release.Name }}", "{{ toJson .Values.server.sizing }}")}---
${deploymentText("{{ .Release.Name }}-jobs", "{{ toJson .Values.jobs.resources }}")}---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: {{ .Release.Name }}}
spec:
  scaleTargetRef: {kind: Deployment, name: {{ .Release.Name }}}
  targetCPUUtilizationPercentage: {{ .Values.scaling.percentCpu }}
---
apiVersion: v1
kind: Secret
metadata: {name: password}
stringData: {password: {{ randAlphaNum 20 | quote }}}
`,
};
const withTemplate = (template, text) => ({
  ...chart,
  "chart/templates/all.yaml": template,
  "chart/values.yaml": text,
});
const sized = (memory) => ({ server: { sizing: { requests: { memory } } } });
const newTarget = (objects) => [
  {
    object: objects.find(({ spec }) => spec?.scaleTargetRef),
    path: ["spec", "targetCPUUtilizationPercentage"],
    value: 85,
  },
];

describe("a chart", () => {
  test("has its own keys set, for requests and an autoscaler's target, whatever it makes at random", async () => {
    const { edit } = await repositoryOf(chart);
    expect(await edit("chart", { "shop/app": "110Mi", "shop-jobs/app": "50Mi" }, { more: newTarget })).toEqual({
      "chart/values.yaml": values
        .replace("1Gi", "110Mi")
        .replace(" {}", "\n    requests:\n      memory: 50Mi")
        .replace("70", "85"),
    });
  });

  test("is edited in the values file that was named, and asks for one if there are several", async () => {
    const { edit, skipped } = await repositoryOf({
      ...chart,
      "chart/values-dev.yaml": "# dev\n",
      "envs/prod/values.yaml": "a: 1",
    });
    const edits = await edit("chart/values-dev.yaml", { "dev/web/app": "110Mi" }, { release: "web", namespace: "dev" });
    expect(edits).toEqual({
      "chart/values-dev.yaml": "# dev\nserver:\n  sizing:\n    requests:\n      memory: 110Mi\n",
    });
    expect(Object.keys(await edit("chart envs/prod/values.yaml", { "shop/app": "2Gi" }))).toEqual([
      "envs/prod/values.yaml",
    ]);
    expect(await skipped("chart")).toEqual([
      expect.stringMatching(/several environments: .*values-dev.yaml, envs\/prod/),
    ]);
    await expect(edit("chart/values.yaml", { "shop/app": "110Mi" })).rejects.toThrow(/is shared.*values-dev.yaml/);
  });

  test("keeps the rest of a preset that setting a request turns off", async () => {
    const preset = '{{ .Values.resources | default (dict "limits" (dict "memory" "2Gi")) | toJson }}';
    const { edit } = await repositoryOf(withTemplate(deploymentText("web", preset), "# resources: {}\n"));
    expect(parse((await edit("chart", { "web/app": "110Mi" }))["chart/values.yaml"])).toEqual({
      resources: { limits: { memory: "2Gi" }, requests: { memory: "110Mi" } },
    });
  });

  test("has a list copied whole, and a dependency's values set under its name", async () => {
    const workers = `{{- range .Values.workers }}\n---\n${deploymentText("{{ .name }}", "{{ toJson .resources }}")}{{- end }}`;
    const { edit } = await repositoryOf({
      ...withTemplate(workers, "workers: [{name: a, resources: {}}, {name: b, resources: {}}]"),
      "top/Chart.yaml":
        "apiVersion: v2\nname: top\nversion: 1.0.0\ndependencies: [{name: shop, version: 1.2.3, repository: file://../chart}]",
      "top/values.yaml": "",
    });
    expect(parse((await edit("top", { "b/app": "110Mi" }))["top/values.yaml"]).shop.workers).toEqual([
      { name: "a", resources: {} },
      { name: "b", resources: { requests: { memory: "110Mi" } } },
    ]);
  });

  test("needs a remote dependency only if it is turned on", async () => {
    const dependency =
      "dependencies: [{name: db, version: 2.x.x, repository: https://charts.invalid, condition: db.enabled}]";
    const { skipped } = await repositoryOf({
      ...chart,
      "chart/Chart.yaml": chart["chart/Chart.yaml"] + dependency,
      "off.yaml": "db: {enabled: false}",
      "on.yaml": "db: {enabled: true}",
    });
    expect(await skipped("chart off.yaml")).toEqual([]);
    expect(await skipped("chart on.yaml")).toEqual([expect.stringContaining("it needs the chart db 2.x.x")]);
  });

  test("gives the autoscaler that only its values tell of", async () => {
    const text = "autoscaling: {enabled: true, targetCPUUtilizationPercentage: 70}\n";
    const { edit } = await repositoryOf(withTemplate(deploymentText("web"), text));
    const path = ["spec", "metrics", 0, "resource", "target", "averageUtilization"];
    const edits = await edit("chart", {}, { more: (objects) => [{ object: objects[1], path, value: 85 }] });
    expect(edits).toEqual({ "chart/values.yaml": text.replace("70", "85") });
  });

  const shared = ["web", "api"].map((name) => deploymentText(name, "{{ toJson .Values.resources }}")).join("---\n");
  test.each([
    ["two workloads share a value", shared, /would also change .*memory of Deployment api/],
    ["the template holds the request", deploymentText("web"), /no value of the chart sets .*memory of Deployment web/],
  ])("is not edited if %s", async (_, template, cause) => {
    const { edit } = await repositoryOf(withTemplate(template, "resources: {requests: {memory: 1Gi}}"));
    await expect(edit("chart", { "web/app": "110Mi" })).rejects.toThrow(cause);
  });
});

describe("a Flux HelmRelease", () => {
  const release = (more = "", source = "chart: ./chart, sourceRef: {kind: GitRepository, name: own}") =>
    `apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: web, namespace: dev}\nspec:\n  chart: {spec: {${source}}}\n${more}`;

  test("gets values that override those of its ConfigMap", async () => {
    const data = JSON.stringify({ "values.yaml": JSON.stringify(sized("3Gi")) });
    const { edit, open } = await repositoryOf({
      ...chart,
      "apps/web.yaml": release("  valuesFrom: [{kind: ConfigMap, name: sizes}]\n"),
      "apps/sizes.yaml": `kind: ConfigMap\nmetadata: {name: sizes}\ndata: ${data}`,
    });
    expect(JSON.stringify((await open("apps")).objects.find(({ kind }) => kind === "Deployment"))).toContain("3Gi");
    const edits = await edit(".", { "dev/web/app": "110Mi" });
    expect([Object.keys(edits), parse(edits["apps/web.yaml"]).spec.values]).toEqual([
      ["apps/web.yaml"],
      sized("110Mi"),
    ]);
    expect((await open("apps/web.yaml")).skipped[0].reason).toContain("takes values from the ConfigMap sizes");
  });

  test("that is skipped does not leave its chart to be edited in its place", async () => {
    const source = "chart: shop, sourceRef: {kind: HelmRepository, name: site}";
    const { open } = await repositoryOf({
      ...chart,
      "web.yaml": release("  valuesFrom: [{kind: Secret, name: a}]", source),
    });
    expect((await open(".")).objects.map(({ kind }) => kind)).toEqual(["HelmRelease"]);
  });

  test("in a base is patched by the overlay", async () => {
    const { edit } = await repositoryOf({
      ...chart,
      "base/kustomization.yaml": "resources: [web.yaml]",
      "base/web.yaml": release(`  values: ${JSON.stringify(sized("3Gi"))}\n`),
      "qa/kustomization.yaml": "namespace: qa\nresources: [../base]\n",
    });
    const edits = await edit("qa", { "qa/web/app": "110Mi" });
    expect(parse(parse(edits["qa/kustomization.yaml"]).patches[0].patch).spec).toEqual({ values: sized("110Mi") });
  });

  test("is not edited if a post-renderer has the last word", async () => {
    const patches = JSON.stringify([{ patch: deploymentText("web") }]);
    const { edit } = await repositoryOf({
      ...chart,
      "web.yaml": release(`  postRenderers: [{kustomize: {patches: ${patches}}}]`),
    });
    await expect(edit("web.yaml", { "dev/web/app": "110Mi" })).rejects.toThrow("no value of the chart sets");
  });

  test("takes a remote chart from an archive, or fetches it when asked to", async () => {
    const files = {};
    const { url, asked } = await siteOf(files);
    const { path, edit, skipped } = await repositoryOf({
      ...chart,
      "web.yaml": `${release("", "chart: shop, version: 1.2.3, sourceRef: {kind: HelmRepository, name: site}")}---
{kind: HelmRepository, metadata: {name: site}, spec: {url: "${url}"}}`,
    });
    await execa("helm", ["package", "chart"], { cwd: path(".") });
    await execa("helm", ["repo", "index", "."], { cwd: path(".") });
    for (const name of ["index.yaml", "shop-1.2.3.tgz"]) files[`/${name}`] = await readFile(path(name));
    expect(await skipped("web.yaml")).toEqual([
      expect.stringMatching(/^web.yaml, line 1: .*needs the chart shop 1.2.3.*--fetch/),
    ]);
    const offline = await edit("web.yaml shop-1.2.3.tgz", { "dev/web/app": "110Mi" });
    expect([offline["web.yaml"], asked]).toEqual([expect.stringContaining("memory: 110Mi"), []]);
    expect(await edit("web.yaml", { "dev/web/app": "110Mi" }, { fetch: true })).toEqual(offline);
    expect(asked).toEqual(["/index.yaml", "/shop-1.2.3.tgz"]);
  });
});

describe("an Argo CD Application", () => {
  const application = (namespace, helm) =>
    `apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: web-${namespace}}\nspec:
  destination: {namespace: ${namespace}}\n  source:\n    path: chart\n    helm:\n      releaseName: web\n      ${helm}\n`;
  const own = "server: {sizing: {requests: {memory: 3Gi}}} # ours";

  test.each([
    ["valuesObject", `valuesObject:\n        ${own}`, "apps/dev.yaml"],
    ["values", `values: |\n        ${own}`, "apps/dev.yaml"],
    ["parameters", "parameters: [{name: server.sizing.requests.memory, value: 3Gi}]", "apps/dev.yaml"],
    ["valueFiles", "valueFiles: [values.yaml, ../envs/dev.yaml]", "envs/dev.yaml"],
  ])("is edited in its %s", async (_, helm, file) => {
    const files = { ...chart, "apps/dev.yaml": application("dev", helm), "envs/dev.yaml": `${own}\n` };
    const { edit } = await repositoryOf(files);
    expect(await edit("apps", { "dev/web/app": "110Mi" })).toEqual({ [file]: files[file].replace("3Gi", "110Mi") });
  });

  test("in a base leaves alone the values file that each overlay reads", async () => {
    const { edit } = await repositoryOf({
      ...chart,
      "common.yaml": own,
      "base/app.yaml": application("shop", "valueFiles: [/common.yaml]"),
      "base/kustomization.yaml": "resources: [app.yaml]",
      "dev/kustomization.yaml": "resources: [../base]\n",
      "prod/kustomization.yaml": "resources: [../base]\n",
    });
    expect(Object.keys(await edit("dev", { "shop/web/app": "110Mi" }))).toEqual(["dev/kustomization.yaml"]);
  });

  test("leaves alone the values that another Application reads", async () => {
    const [dev, prod] = ["dev", "prod"].map((name) => application(name, "valueFiles: [/common.yaml]"));
    const { edit } = await repositoryOf({ ...chart, "dev.yaml": dev, "prod.yaml": prod, "common.yaml": own });
    const edits = await edit("dev.yaml", { "dev/web/app": "110Mi" });
    expect(Object.keys(edits)).toEqual(["dev.yaml"]);
    expect(parse(edits["dev.yaml"]).spec.source.helm.valuesObject).toEqual(sized("110Mi"));
    await expect(edit("chart", { "shop/app": "110Mi" })).rejects.toThrow(/is shared.*Application web-dev/);
  });
});

test("fetches no schema that a chart refers to", async () => {
  const { url, asked } = await siteOf({ "/schema.json": "{}" });
  const { path, skipped } = await repositoryOf({
    ...chart,
    "chart/values.schema.json": `{"$ref": "${url}/schema.json"}`,
  });
  expect([await skipped("chart"), asked]).toEqual([[], []]);
  await execa("helm", ["template", path("chart")]);
  expect(asked).toContain("/schema.json");
});
