import { symlink } from "node:fs/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { deploymentText, repositoryOf } from "../../../test/support/repository.js";

const web = deploymentText("web");

test("skips what it cannot understand, with file and line, and edits the rest", async () => {
  const scaler = "kind: HorizontalPodAutoscaler\nmetadata: {name: web}\nspec: {maxReplicas: 4}\n";
  const { edit, skipped } = await repositoryOf({
    "all.yaml": `${web}---\n${deploymentText("odd", "{requests: {memory: lots}}")}`,
    "list.yaml": `kind: List\nitems:\n- {kind: Service, metadata: {name: a}}\n- ${scaler.replaceAll("\n", "\n  ")}`,
    "mac.yaml": `# old\n${deploymentText("mac")}`.replaceAll("\n", "\r"),
    "old.yaml": Buffer.from("# caf\xe9", "latin1"),
    "template.yaml": `${deploymentText("api")}---\n${deploymentText("{{ .Release.Name }}")}`,
    "unnamed.yaml": deploymentText(""),
  });
  expect(await skipped(".")).toEqual([
    expect.stringMatching(/^all.yaml, line 12: Deployment odd: .*"lots" is not a quantity/),
    expect.stringMatching(/^list.yaml, line 4: HorizontalPodAutoscaler web: spec.scaleTargetRef/),
    expect.stringMatching(/^mac.yaml: it has lines that end in a bare carriage return/),
    expect.stringMatching(/^old.yaml: it is not UTF-8/),
    expect.stringMatching(/^template.yaml, line 11: it is a Helm template/),
    "unnamed.yaml, line 1: this Deployment has no metadata.name.",
  ]);
  expect(Object.keys(await edit(".", { "web/app": "110Mi", "api/app": "1Mi" }))).toEqual(["all.yaml", "template.yaml"]);
});

test("leaves a workload alone if its autoscaler cannot be understood", async () => {
  const scaler =
    "{kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {scaleTargetRef: {name: web}, metrics: $M}}";
  const { open, skipped } = await repositoryOf({ "all.yaml": `${web}---\n${deploymentText("api")}---\n${scaler}` });
  expect((await open(".")).objects.map(({ metadata }) => metadata.name)).toEqual(["api"]);
  expect((await skipped("."))[1]).toBe(
    "all.yaml, line 1: Deployment web: HorizontalPodAutoscaler h targets it, and was skipped.",
  );
});

test.each(["{{ .Release.Name }}", "[broken"])("leaves a workload alone whose autoscaler is named %s", async (name) => {
  const scaler = `kind: HorizontalPodAutoscaler\nmetadata:\n  name: ${name}\nspec:\n  scaleTargetRef:\n    name: web\n`;
  const { open } = await repositoryOf({ "all.yaml": `${web}---\n${deploymentText("api")}`, "hpa.yaml": scaler });
  expect((await open(".")).objects.map(({ metadata }) => metadata.name)).toEqual(["api"]);
});

test("does not edit a file that SOPS has signed", async () => {
  const { edit } = await repositoryOf({ "web.yaml": `${web}sops: {mac: "ENC[AES256_GCM,data:x]"}` });
  await expect(edit(".", { "web/app": "110Mi" })).rejects.toThrow("web.yaml is encrypted with SOPS");
});

test.each([
  "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: a}, spec: {path: ./apps}}",
  "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: a}, spec: {source: {path: apps/web}}}",
])("edits a folder that one cluster deploys, and not one that two do: %s", async (deployer) => {
  const files = { "apps/web/web.yaml": web, "clusters/dev/apps.yaml": deployer };
  const [one, two] = [await repositoryOf(files), await repositoryOf({ ...files, "clusters/prod/apps.yaml": deployer })];
  expect(Object.keys(await one.edit("apps", { "web/app": "110Mi" }))).toEqual(["apps/web/web.yaml"]);
  await expect(two.edit("apps", { "web/app": "110Mi" })).rejects.toThrow(
    /is shared.*dev\/apps.yaml and .*prod\/apps.yaml/,
  );
});

test("follows a linked folder, once, and names a link that leads nowhere", async () => {
  const { path, open, skipped } = await repositoryOf({ "real/web.yaml": web, "deploy/notes.txt": ": :" });
  await symlink("../real", path("deploy/linked"));
  await symlink("..", path("real/up"));
  await symlink("gone", path("deploy/lost"));
  expect((await open("deploy")).objects).toHaveLength(1);
  expect(await skipped("deploy")).toEqual([expect.stringMatching(/^deploy\/lost: cannot read it/)]);
});

test("refuses a file that is larger than 8 MiB", async () => {
  const { open } = await repositoryOf({ "a.yaml": Buffer.alloc(9 * 2 ** 20, " ") });
  await expect(open(".")).rejects.toThrow("larger than 8 MiB");
});

test("says which program is missing, downloads none unasked, and still edits plain files", async () => {
  const { path, skipped, edit } = await repositoryOf({
    "app/kustomization.yaml": "resources: [web.yaml]",
    "app/web.yaml": web,
    "chart/Chart.yaml": "name: chart",
  });
  vi.stubEnv("PATH", path("none")).stubEnv("SENDAN_CACHE", path("none"));
  onTestFinished(vi.unstubAllEnvs);
  expect(await skipped(".")).toEqual([
    expect.stringMatching(/^app: rendering it needs kubectl.*--fetch/),
    expect.stringMatching(/^chart: rendering it needs helm.*--fetch/),
  ]);
  expect(await edit("app/web.yaml", { "web/app": "110Mi" })).toEqual({ "app/web.yaml": web.replace("1Gi", "110Mi") });
});
