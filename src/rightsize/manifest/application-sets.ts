// An ApplicationSet's generators may ask a cluster or a Git host, so its Applications cannot be listed from files.
// The paths in its template still tell how many of them may deploy a file.
import { dirname, join } from "node:path";
import type { KubeObject } from "../../kube/objects/objects.js";
import { isMap, listAt, valueAt } from "./fields.js";
import { argoSources } from "./gitops.js";

/** A file, and the folders that an Application could name in order to deploy it. Paths are real ones. */
interface DeployedFile {
  file: string;
  folders: readonly string[];
  /** The root of its repository, if that is known. */
  root?: string;
}

/** One element of a list, or all that a generator finds when it runs. */
interface Generated {
  /** The variables that the files tell, as globs. */
  known: Record<string, unknown>;
  /** The variables that have one value here. */
  fixed: string[];
  /** How many generators give it any number of values. */
  openEnded: number;
}

const variable = /\{\{(.*?)\}\}/g;

/** How many of the set's Applications may deploy the file. Infinity stands for as many as a generator finds. */
export function countApplications(set: KubeObject, deployed: DeployedFile): number {
  const template = valueAt(set, ["spec", "template"]);
  let count = 0;
  for (const generated of listAt(set, "spec", "generators").flatMap(generate)) {
    const matches = (pattern: string, path: string) => toRegExp(pattern, generated, deployed.root).test(path);
    const [route] = argoSources(template).flatMap((at) => {
      const source = valueAt(template, at);
      const folder = valueAt(source, ["path"])?.toString();
      const valuesFiles = listAt(source, "helm", "valueFiles").map((file) => {
        return /^(?:\$[\w-]+)?\/(.*)/.exec(String(file))?.[1] ?? `${folder}/${file}`;
      });
      const isRecursive = valueAt(source, ["directory", "recurse"]) === true;
      const takesFolder = (path: string) => deployed.folders.some((each) => matches(path, each));
      return [
        ...valuesFiles.filter((pattern) => matches(pattern, deployed.file)),
        ...(folder && (takesFolder(folder) || (isRecursive && takesFolder(`${folder}/**`))) ? [folder] : []),
      ];
    });
    if (route === undefined) continue;
    // A generator whose variables are not in the path gives that same path to each of its Applications.
    const names = [...route.matchAll(variable)].map(([, text = ""]) => variableName(text).split(/[.[]/)[0] ?? "");
    const varying = new Set(names.filter((name) => !generated.fixed.includes(name)));
    count += varying.size < generated.openEnded ? Infinity : 1;
  }
  return count;
}

/** What the set's template puts on top of the files, as text. */
export function templateOverrides(set: KubeObject): string {
  const template = valueAt(set, ["spec", "template"]);
  const parts = argoSources(template).flatMap((at) => {
    const { valueFiles: _, ...helm } = Object(valueAt(template, [...at, "helm"]));
    return [helm, valueAt(template, [...at, "kustomize"])];
  });
  return JSON.stringify([...parts, valueAt(set, ["spec", "templatePatch"])]);
}

function generate(generator: unknown): Generated[] {
  const elements = listAt(generator, "list", "elements").filter(isMap);
  if (elements.length > 0) return elements.map((known) => ({ known, fixed: Object.keys(known), openEnded: 0 }));

  const [first, second] = listAt(generator, "matrix", "generators").slice(0, 2).map(generate);
  if (first && second && first.length * second.length <= 10_000) {
    return first.flatMap((a) =>
      second.map((b) => ({
        known: { ...a.known, ...b.known },
        fixed: [...a.fixed, ...b.fixed],
        openEnded: a.openEnded + b.openEnded,
      })),
    );
  }
  const globs = (key: string) =>
    listAt(generator, "git", key).flatMap((entry) =>
      valueAt(entry, ["exclude"]) ? [] : `${valueAt(entry, ["path"])}`,
    );
  const folders = [...globs("directories"), ...globs("files").map((glob) => dirname(glob))];
  if (folders.length === 0) return [{ known: {}, fixed: [], openEnded: first ? 2 : 1 }];
  return folders.map((path) => {
    const known = { path, "path.path": path, "path.basename": path.split("/").at(-1) };
    return { known, fixed: [], openEnded: path.includes("*") ? 1 : 0 };
  });
}

/** A variable that the files do not tell may be anything. */
function toRegExp(pattern: string, { known }: Generated, root?: string): RegExp {
  const filled = pattern.replace(variable, (_, text) => String(valueAt(known, [variableName(text)]) ?? "**"));
  const glob = join("/", filled).replace(/\/$/, "");
  const literal = (text: string) => text.replace(/[\\.+?()|[\]{}^$]/g, "\\$&");
  const expression = literal(glob).replace(/\*+/g, (stars) => (stars.length > 1 ? ".*" : "[^/]*"));
  return new RegExp(`${root ? `^${literal(root)}` : ""}${expression}$`);
}

/** `env` in both `{{env}}` and Go's `{{ .env }}`. */
function variableName(text: string): string {
  return /(?:^|[\s(])\.([\w.]+)/.exec(text)?.[1] ?? text.trim();
}
