// Fails when a source file imports from its own layer or one above it. docs/architecture.md explains the layers.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, normalize } from "node:path";

const layers = [
  ["cli"],
  ["dashboard"],
  ["client"],
  ["manager"],
  ["controllers"],
  ["agents", "backups"],
  ["rightsize"],
  ["load"],
  ["providers"],
  ["workload-cluster"],
  ["bootstrap", "images"],
  ["api"],
  ["kube", "host"],
  ["errors", "time", "table", "words", "group-by", "concurrency"],
];

const partOf = (file) => file.split("/")[0].replace(/\.[jt]s$/, "");
const depthOf = (file) => layers.findIndex((layer) => layer.includes(partOf(file)));
const providerOf = (file) => /^providers\/(?!remote\/)([^/]+)\//.exec(file)?.[1];

function objection(from, to) {
  if (depthOf(from) < 0) return `${partOf(from)} is in no layer`;
  if (providerOf(to) && providerOf(to) !== providerOf(from) && partOf(from) !== "manager") {
    return "only src/manager picks a provider";
  }
  const allowed = partOf(from) === partOf(to) || depthOf(to) > depthOf(from) || partOf(to) === "errors";
  return allowed ? undefined : "imports point down the layers";
}

const source = process.argv[2] ?? join(import.meta.dirname, "../src");
for (const from of readdirSync(source, { recursive: true })) {
  if (!from.endsWith(".ts") || from.endsWith(".test.ts")) continue;
  for (const [, path] of readFileSync(join(source, from), "utf8").matchAll(/(?:from |import ?\(?)"(\.[^"]+)"/g)) {
    const to = normalize(join(dirname(from), path));
    const why = objection(from, to);
    if (!why) continue;
    console.error(`src/${from} imports src/${to}: ${why}`);
    process.exitCode = 1;
  }
}
