import { expect, test } from "vitest";
import { parse } from "yaml";
import { deploymentText, repositoryOf } from "../../../test/support/repository.js";
import { countApplications } from "./application-sets.js";

const setText = (generator, source) =>
  `apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {name: all}
spec: {generators: [${generator}], template: {spec: {source: {${source}}}}}`;

const environments = "{list: {elements: [{env: dev}, {env: prod}]}}";
const clusters = "{clusters: {}}";
const folders = "{git: {directories: [{path: 'apps/*'}]}}";
const both = `{matrix: {generators: [${folders}, ${clusters}]}}`;

test.each([
  [environments, "path: 'apps/{{env}}'", "apps/dev/web.yaml", 1],
  [environments, "path: 'apps/{{ .env }}'", "apps/qa/web.yaml", 0],
  [environments, "path: ./apps/web/", "apps/web/web.yaml", 2],
  [environments, "path: apps, directory: {recurse: true}", "apps/web/web.yaml", 2],
  [environments, "path: chart, helm: {valueFiles: ['../envs/{{env}}.yaml']}", "envs/dev.yaml", 1],
  [environments, "chart: web, helm: {valueFiles: [$values/envs/all.yaml]}", "envs/all.yaml", 2],
  [clusters, "path: 'apps/{{name}}'", "apps/dev/web.yaml", 1],
  [clusters, "path: apps/web", "apps/web/web.yaml", Infinity],
  [folders, "path: '{{path}}'", "apps/web/values.yaml", 1],
  [folders, "path: '{{.path.path}}'", "others/web/values.yaml", 0],
  [both, "path: '{{path}}'", "apps/web/values.yaml", Infinity],
  [both, "path: '{{path}}', helm: {valueFiles: ['envs/{{name}}.yaml']}", "apps/web/envs/dev.yaml", 1],
])("with the generator %s and %s, %s is deployed %d times", (generator, source, path, count) => {
  const file = `/repo/${path}`;
  const deployed = { file, folders: [file.replace(/\/[^/]*$/, "")], root: "/repo" };
  expect(countApplications(parse(setText(generator, source)), deployed)).toBe(count);
});

test("edits a file that is one generated Application's alone, unless the template overrides resources", async () => {
  const edit = async (generator, source) => {
    const files = { "set.yaml": setText(generator, source), "apps/web/web.yaml": deploymentText("web") };
    return Object.keys(await (await repositoryOf(files)).edit("apps/web", { "web/app": "110Mi" }));
  };
  expect(await edit(folders, "path: '{{path}}'")).toEqual(["apps/web/web.yaml"]);
  await expect(edit(both, "path: '{{path}}'")).rejects.toThrow(/is shared.*several Applications of ApplicationSet all/);
  await expect(edit(folders, "path: '{{path}}', kustomize: {patches: [{patch: 'memory: 2Gi'}]}")).rejects.toThrow(
    /ApplicationSet all in .*set.yaml sets resources.*Nothing was written/,
  );
});
