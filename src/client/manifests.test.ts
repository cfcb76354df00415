import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { parse } from "yaml";
import { InputError } from "../errors.js";
import { limits, parseManifests, readManifests } from "./manifests.js";

const folder = mkdtempSync(join(tmpdir(), "sendan-manifests-"));
afterAll(() => rmSync(folder, { recursive: true }));

const clean = readFileSync("examples/cluster.yaml", "utf8");
const cluster = parse(clean);

async function read(content) {
  const path = join(folder, "cluster.yaml");
  writeFileSync(path, content);
  return (await readManifests([path])).map(({ object }) => object);
}

test.each([
  ["CRLF and a BOM", `\ufeff${clean.replaceAll("\n", "\r\n")}`],
  ["UTF-16", Buffer.from(`\ufeff${clean}`, "utf16le")],
  ["big-endian UTF-16", Buffer.from(`\ufeff${clean}`, "utf16le").swap16()],
  ["lone CRs", clean.replaceAll("\n", "\r")],
  ["empty documents around it", `---\n# nothing\n---\n${clean}---\n`],
  ["a field left empty", `${clean}  healing:\n`],
  ["JSON with tabs", JSON.stringify(cluster, null, "\t")],
  ["a JSON array", JSON.stringify([cluster])],
  ["a List", JSON.stringify({ apiVersion: "v1", kind: "List", items: [cluster] })],
  ["a merged anchor", clean.replace("etcd: {", "etcd: &size {").replace(/ingress: .*/, "ingress: {<<: *size}")],
])("reads the example with %s", async (_, content) => {
  expect(await read(content)).toEqual([cluster]);
});

const laughs = Array.from({ length: 9 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`).join("\n");
const roomy = `{apiVersion: a, kind: b, metadata: {name: c}, a: &a ${"x".repeat(10_000)}, b: [${Array(50).fill("*a")}]}\n`;

test.each([
  ["broken YAML", clean.replace("  etcd", "\tetcd"), /cluster.yaml:7: not valid YAML: Tabs/],
  ["two objects without ---", clean + clean, /:13: "apiVersion" appears twice/],
  ["no name", clean.replace("name: shop", "nmae: shop"), /:4: metadata.name: is missing/],
  ["a number for a name", clean.replace("shop", "2024"), /:4: metadata.name: must be text/],
  [
    "a label that is not text",
    clean.replace("shop", "shop, labels: {live: true}"),
    /:4: metadata.labels.live: must be text/,
  ],
  ["prose", "just some words", /:1: apiVersion: is missing/],
  ["nothing", "# only a comment\n", /there is nothing to apply/],
  ["Latin-1", Buffer.from(clean.replace("shop", "café"), "latin1"), /not UTF-8 text/],
  ["too many bytes", "#".repeat(limits.mebibytes * 2 ** 20 + 1), /larger than 2 MiB/],
  ["too many objects", "---\n{apiVersion: a, kind: b, metadata: {name: c}}\n".repeat(2001), /more than 2000 objects/],
  ["too many tokens", `[${"1,".repeat(100_000)}]`, /more than 250000 YAML tokens/],
  ["a flood of errors", "]".repeat(1_000_000), /:1: not valid YAML/],
  ["deep brackets", "[".repeat(100_000), /nested more than 64 levels/],
  ["deep lists", "- ".repeat(100_000), /nested more than 64 levels/],
  ["many aliases", `a: &a 1\nb: [${Array(101).fill("*a")}]`, /more than 100 aliases/],
  ["aliases that multiply", `a0: &a0 x\n${laughs}`, /cannot expand its aliases/],
  ["empty lists that multiply", `a0: &a0 []\n${laughs}`, /cannot expand its aliases/],
  ["merges that multiply", `a0: &a0 {}\n${laughs.replace(/\[.*\]/g, "{<<: $&}")}`, /cannot expand its aliases/],
  ["aliases that add up over documents", `---\n${roomy}`.repeat(100), /cannot expand its aliases/],
  ["an alias inside itself", "a: &a [*a]", /cannot expand its aliases/],
])("refuses %s", async (_, content, message) => {
  const error = await read(content).catch((error) => error);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toMatch(message);
});

test("finds a field's line, or the line of what should hold it", () => {
  const [, { where }] = parseManifests(`${clean}---\n${clean}`, "two.yaml");
  const fields = ["", "spec.etcd.replicas", "spec.workers[0].flavor", "spec.network.pods"];
  expect(fields.map((field) => where(field))).toEqual(["two.yaml:14", "two.yaml:19", "two.yaml:23", "two.yaml:17"]);
});
