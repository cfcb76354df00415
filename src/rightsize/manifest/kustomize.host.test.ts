import { existsSync } from "node:fs";
import { chmod, symlink, writeFile } from "node:fs/promises";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { siteOf, useRenderers } from "../../../test/support/renderers.js";
import { deploymentText, repositoryOf } from "../../../test/support/repository.js";

useRenderers();

const web = deploymentText("web");
const dev = "namespace: dev\nresources: [../../base]\n";
const layout = {
  "base/kustomization.yaml": "resources: [web.yaml]\n",
  "base/web.yaml": web,
  "envs/dev/kustomization.yaml": dev,
  "envs/prod/kustomization.yaml": "namespace: prod\nnamePrefix: big-\nresources: [../../base]\n",
};
const small = deploymentText("web", "{requests: {memory: 256Mi}}");
const memoryPath = "/spec/template/spec/containers/0/resources/requests/memory";
const indented = (text) => text.trimEnd().replace(/^/gm, "      ");

/** Writes the edits, and asks kustomize itself what the overlay now gives. */
async function built({ path }, edits, overlay) {
  for (const [name, text] of Object.entries(edits)) await writeFile(path(name), text);
  const { stdout } = await execa("kubectl", ["kustomize", path(overlay)]);
  return parseAllDocuments(stdout).map((document) => document.toJS());
}

test.each(
  Object.entries({
    "a patch file": { "kustomization.yaml": `${dev}patches: [{path: small.yaml}]\n`, "small.yaml": small },
    "the last of two patches": {
      "kustomization.yaml": `${dev}patchesStrategicMerge: [first.yaml, last.yaml]\n`,
      "first.yaml": small,
      "last.yaml": small,
    },
    "an inline patch": { "kustomization.yaml": `${dev}patches:\n  - patch: |-\n${indented(small)}\n` },
    "a JSON patch": {
      "kustomization.yaml": `${dev}patches:\n  - {target: {name: web}, path: ops.json}\n`,
      "ops.json": `[{"op": "replace", "path": "${memoryPath}", "value": "256Mi"}]`,
    },
  }),
)("changes the value where the measured overlay sets it, in %s", async (_, files) => {
  const own = Object.entries(files).map(([name, text]) => [`envs/dev/${name}`, text]);
  const { edit } = await repositoryOf({ ...layout, ...Object.fromEntries(own) });
  const [name, text] = own.at(-1);
  expect(await edit(".", { "dev/web/app": "110Mi" })).toEqual({ [name]: text.replace("256Mi", "110Mi") });
});

test("adds a patch that keeps the containers' order, and changes that patch the next time", async () => {
  const repository = await repositoryOf({
    ...layout,
    "base/web.yaml": deploymentText("web", "{}", "        - name: proxy\n"),
  });
  const edits = await repository.edit("envs/prod", { "prod/big-web/app": "900Mi" });
  const file = "envs/prod/kustomization.yaml";
  expect(Object.keys(edits)).toEqual([file]);
  expect((await built(repository, edits, "envs/prod"))[0].spec.template.spec.containers).toEqual([
    { name: "proxy" },
    { name: "app", resources: { requests: { memory: "900Mi" } } },
  ]);
  const again = await repository.edit("envs/prod", { "prod/big-web/app": "800Mi" });
  expect(again).toEqual({ [file]: edits[file].replace("900Mi", "800Mi") });
});

test("adds to the overlay's own patch of that workload", async () => {
  const patch = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  replicas: 1\n";
  const { edit } = await repositoryOf({
    ...layout,
    "envs/dev/kustomization.yaml": `${dev}patches: [{path: one.yaml}]\n`,
    "envs/dev/one.yaml": patch,
  });
  const edits = await edit("envs/dev", { "dev/web/app": "110Mi" });
  expect(parse(edits["envs/dev/one.yaml"]).spec.template.spec.containers).toEqual([
    { name: "app", resources: { requests: { memory: "110Mi" } } },
  ]);
});

test("overrides a patch that covers two workloads for only the one that changes", async () => {
  const everyOne = `patches:\n- target: {kind: Deployment}\n  patch: '[{"op": "add", "path": "${memoryPath}", "value": "256Mi"}]'\n`;
  const repository = await repositoryOf({
    ...layout,
    "base/web.yaml": `${deploymentText("api")}---\n${web}`,
    "envs/dev/kustomization.yaml": dev + everyOne,
  });
  const objects = await built(repository, await repository.edit("envs/dev", { "dev/web/app": "110Mi" }), "envs/dev");
  expect(objects.map(({ spec }) => spec.template.spec.containers[0].resources.requests.memory)).toEqual([
    "256Mi",
    "110Mi",
  ]);
});

test("patches a Rollout and its autoscaler's target without losing the rest of their lists", async () => {
  const metric = (name) => `{type: Resource, resource: {name: ${name}, target: {averageUtilization: 70}}}`;
  const repository = await repositoryOf({
    ...layout,
    "base/web.yaml": `${web.replace("apps/v1", "argoproj.io/v1alpha1").replace("Deployment", "Rollout")}---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {scaleTargetRef: {kind: Rollout, name: web}, metrics: [${metric("cpu")}, ${metric("memory")}]}\n`,
  });
  const path = ["spec", "metrics", 1, "resource", "target", "averageUtilization"];
  const more = (objects) => [{ object: objects.find(({ spec }) => spec.metrics), path, value: 85 }];
  const edits = await repository.edit("envs/dev", { "dev/web/app": "110Mi" }, { more });
  const [rollout, scaler] = await built(repository, edits, "envs/dev");
  expect(Object.keys(edits)).toEqual(["envs/dev/kustomization.yaml"]);
  expect(rollout.spec.template.spec.containers[0].resources.requests).toEqual({ cpu: "500m", memory: "110Mi" });
  expect(scaler.spec.metrics.map(({ resource }) => resource.target.averageUtilization)).toEqual([70, 85]);
});

test("edits the manifest itself where the kustomization has no base, also through a link", async () => {
  const { edit, path } = await repositoryOf({
    "app/kustomization.yaml": "namespace: shop\nresources: [linked/web.yaml]\n",
    "app/real/web.yaml": web,
  });
  await symlink("real", path("app/linked"));
  expect(Object.values(await edit("app", { "shop/web/app": "110Mi" }))).toEqual([web.replace("1Gi", "110Mi")]);
});

test("edits one of two overlays that a kustomization at the top gathers", async () => {
  const repository = await repositoryOf({ ...layout, "kustomization.yaml": "resources: [envs/dev, envs/prod]\n" });
  expect(Object.keys(await repository.edit("envs/dev", { "dev/web/app": "110Mi" }))).toEqual([
    "envs/dev/kustomization.yaml",
  ]);
  const objects = await built(repository, await repository.edit(".", { "dev/web/app": "110Mi" }), ".");
  expect(objects.map(({ spec }) => spec.template.spec.containers[0].resources.requests.memory)).toEqual([
    "110Mi",
    "1Gi",
  ]);
});

test("takes a kustomization that was named, and not the variants in its folder", async () => {
  const { edit } = await repositoryOf({
    "app/kustomization.yaml": "resources: [../base]\n",
    "app/tests/kustomization.yaml": "resources: [../../base]\n",
    ...layout,
  });
  expect(Object.keys(await edit("app", { "web/app": "110Mi" }))).toEqual(["app/kustomization.yaml"]);
});

test("renders without the Secrets of KSOPS", async () => {
  const { edit } = await repositoryOf({
    ...layout,
    "envs/dev/kustomization.yaml": `${dev}generators: [secrets.yaml]\n`,
    "envs/dev/secrets.yaml": "apiVersion: viaduct.ai/v1\nkind: ksops\nmetadata: {name: a}\nfiles: [a.enc.yaml]\n",
  });
  expect(Object.keys(await edit("envs/dev", { "dev/web/app": "110Mi" }))).toEqual(["envs/dev/kustomization.yaml"]);
});

describe("writes nothing", () => {
  test.each(["base", "base/web.yaml"])("in a shared base, given as %s", async (given) => {
    const { edit } = await repositoryOf(layout);
    await expect(edit(given, { "web/app": "110Mi" })).rejects.toThrow(
      /is shared.*envs\/dev, .*envs\/prod.*Pass the overlay/,
    );
  });

  test("in an overlay that another builds on", async () => {
    const { edit } = await repositoryOf({
      ...layout,
      "envs/qa/kustomization.yaml": "namespace: qa\nresources: [../dev]",
    });
    await expect(edit("envs/dev", { "dev/web/app": "110Mi" })).rejects.toThrow(/is shared.*envs\/qa/);
  });

  test("and asks, if two overlays give the same name and namespace", async () => {
    const { open } = await repositoryOf({ ...layout, "envs/prod/kustomization.yaml": dev });
    await expect(open(".")).rejects.toThrow(
      /Deployment dev\/web is in more than one environment: .*envs\/dev, .*envs\/prod/,
    );
  });

  test("in one overlay, if the samples may be those of another that cannot be built", async () => {
    const { open, skipped } = await repositoryOf({
      ...layout,
      "envs/dev/kustomization.yaml": `${dev}patches: [{path: gone.yaml}]`,
    });
    expect((await open(".")).objects).toEqual([]);
    expect(await skipped(".")).toEqual([
      expect.stringMatching(/^envs\/dev: .*gone.yaml, which does not exist/),
      expect.stringMatching(/^envs\/prod: it has the base of envs\/dev/),
    ]);
  });

  test("in one overlay, if the samples may be those of a workload that was skipped in another", async () => {
    const { open, skipped } = await repositoryOf({
      ...layout,
      "envs/dev/kustomization.yaml": `${dev}patches: [{path: odd.yaml}]`,
      "envs/dev/odd.yaml": deploymentText("web", "{requests: {memory: $MEMORY}}"),
      "envs/prod/kustomization.yaml": "namespace: prod\nresources: [../../base]",
    });
    expect((await skipped("."))[1]).toContain("Deployment prod/web: the samples may be those of Deployment dev/web");
    expect((await open(".", { namespace: "prod" })).objects).toHaveLength(1);
  });

  test("if another value follows the request", async () => {
    const replacement = `replacements:
- source: {kind: Deployment, fieldPath: spec.template.spec.containers.0.resources.requests.memory}
  targets: [{select: {kind: Deployment}, fieldPaths: [metadata.labels.size], options: {create: true}}]`;
    const { edit } = await repositoryOf({ ...layout, "envs/dev/kustomization.yaml": dev + replacement });
    await expect(edit("envs/dev", { "dev/web/app": "110Mi" })).rejects.toThrow(
      "would also change metadata.labels.size of Deployment dev/web. Nothing was written",
    );
  });
});

describe("under Flux or Argo CD", () => {
  const flux = (more, path = "./envs/dev") =>
    `apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: apps}\nspec: {path: ${path}, ${more}}`;
  const argo = (more) =>
    `apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: apps}\nspec: {source: {path: envs/dev, kustomize: {${more}}}}`;
  const patch = (path, value) =>
    `patches: [{target: {name: web}, patch: '[{"op": "add", "path": "${path}", "value": "${value}"}]'}]`;
  const scaling = {
    "scaling/kustomization.yaml":
      "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [hpa.yaml]",
    "scaling/hpa.yaml":
      "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {name: web}\nspec: {scaleTargetRef: {name: web}}",
  };

  test.each([
    ["Flux patches the request", flux(patch(memoryPath, "2Gi")), "requests.memory of Deployment dev/web"],
    ["Argo CD pins its present value", argo(patch(memoryPath, "1Gi")), "requests.memory of Deployment dev/web"],
    ["a component adds an autoscaler", flux("components: [../../scaling]"), "of HorizontalPodAutoscaler web"],
    ["Flux patches a folder of overlays", flux(patch(memoryPath, "2Gi"), "./envs"), "of Deployment dev/web"],
  ])("writes nothing where %s", async (_, deployer, cause) => {
    const { edit } = await repositoryOf({ ...layout, ...scaling, "clusters/dev.yaml": deployer });
    await expect(edit("envs/dev", { "dev/web/app": "110Mi" })).rejects.toThrow(
      new RegExp(`apps in .*clusters/dev.yaml sets .*${cause}.*Nothing was written`),
    );
  });

  test("edits an overlay whose deployer patches something else", async () => {
    const deployer = flux(patch("/spec/template/spec/containers/0/image", "web:2"));
    const { edit } = await repositoryOf({ ...layout, "clusters/dev.yaml": deployer });
    expect(Object.keys(await edit("envs/dev", { "dev/web/app": "110Mi" }))).toEqual(["envs/dev/kustomization.yaml"]);
  });
});

test("names the file and line of a rendered object that it cannot understand", async () => {
  const odd = deploymentText("odd", "{requests: {memory: $MEMORY}}");
  const { skipped } = await repositoryOf({ ...layout, "base/web.yaml": `${web}---\n${odd}` });
  expect(await skipped("envs/prod")).toEqual([expect.stringMatching(/^base\/web.yaml, line 12: Deployment big-odd/)]);
});

test.each([
  ["a resource", "resources: [URL]"],
  ["a resource under a key in capitals", "Resources: [URL]"],
  ["a generator's file", "configMapGenerator: [{name: a, files: [key=URL]}]"],
  [
    "a transformer's patch",
    "resources: [web.yaml]\ntransformers:\n- |\n  apiVersion: builtin\n  kind: PatchTransformer\n  metadata: {name: a}\n  path: URL\n",
  ],
])("fetches %s only when asked to", async (_, text) => {
  const { url, asked } = await siteOf({ "/web.yaml": web });
  const { skipped } = await repositoryOf({
    "kustomization.yaml": text.replace("URL", `${url}/web.yaml`),
    "web.yaml": web,
  });
  expect([await skipped("kustomization.yaml"), asked]).toEqual([[expect.stringContaining("Pass --fetch")], []]);
  expect([await skipped("kustomization.yaml", { fetch: true }), asked]).toEqual([[], ["/web.yaml"]]);
});

test("runs no plugin, even when it may fetch", async () => {
  const annotations = '{config.kubernetes.io/function: "exec: {path: ./plugin}"}';
  const { path, skipped } = await repositoryOf({
    "kustomization.yaml": "transformers: [plugin.yaml]",
    "plugin.yaml": `apiVersion: example.com/v1\nkind: Shrink\nmetadata: {name: a, annotations: ${annotations}}`,
  });
  await writeFile(path("plugin"), `#!${process.execPath}\nrequire("fs").writeFileSync("${path("ran")}", "")`);
  await chmod(path("plugin"), 0o755);
  expect(await skipped(".", { fetch: true })).toEqual([expect.stringContaining("needs the plugin Shrink")]);
  expect(existsSync(path("ran"))).toBe(false);
  await execa(path("plugin"));
  expect(existsSync(path("ran"))).toBe(true);
});
