import { mkdir, mkdtemp, readFile, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { onTestFinished } from "vitest";
import { describeSkipped, findWorkloads, readManifests } from "../../src/rightsize/index.js";

/** A Deployment in YAML, whose container `app` has these resources. */
export function deploymentText(name, resources = "{requests: {cpu: 500m, memory: 1Gi}}", before = "") {
  const containers = `      containers:\n${before}        - name: app\n          resources: ${resources}\n`;
  return `apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: ${name}\nspec:\n  template:\n    spec:\n${containers}`;
}

/** A Git repository of these files, for one test. */
export async function repositoryOf(files) {
  const root = await realpath(await mkdtemp(join(tmpdir(), "manifests-")));
  onTestFinished(() => rm(root, { recursive: true }));
  for (const [name, content] of Object.entries({ ".git/HEAD": "", ...files })) {
    await mkdir(dirname(join(root, name)), { recursive: true });
    await writeFile(join(root, name), content);
  }
  const path = (name) => join(root, name);
  const open = (paths, options) => readManifests(paths.split(" ").map(path), options);
  return {
    path,
    open,
    read: (name) => readFile(path(name), "utf8"),
    skipped: async (paths, options) =>
      (await open(paths, options)).skipped.map((each) => describeSkipped(each).replaceAll(`${root}/`, "")),
    /** The new text of each file, for memory requests such as `{ "dev/web/app": "110Mi" }` and any further changes. */
    async edit(paths, requests, { more = () => [], ...options } = {}) {
      const manifests = await open(paths, options);
      const edits = await manifests.edit([...requestChanges(manifests, requests), ...more(manifests.objects)]);
      return Object.fromEntries(edits.map((edit) => [relative(root, edit.path), edit.after]));
    },
  };
}

export function requestChanges({ objects, skipped }, requests) {
  const containers = new Map(
    findWorkloads(objects).flatMap(({ object, namespace, name, containers }) =>
      containers.map(({ name: container, path }) => [
        [namespace, name, container].filter(Boolean).join("/"),
        { object, path: [...path, "resources", "requests", "memory"] },
      ]),
    ),
  );
  return Object.entries(requests).map(([name, value]) => {
    if (containers.has(name)) return { ...containers.get(name), value };
    throw new Error(`no ${name} among ${[...containers.keys()]}. Skipped: ${skipped.map(describeSkipped)}`);
  });
}
