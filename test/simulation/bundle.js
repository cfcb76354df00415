// `npm run simulate`: bundles main.ts, and runs it.
import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const bundle = path("../../node_modules/.cache/simulate.mjs");

const { outputFiles } = buildSync({
  entryPoints: [path("main.ts")],
  bundle: true,
  packages: "external",
  platform: "node",
  format: "esm",
  target: "node20",
  write: false,
});
mkdirSync(dirname(bundle), { recursive: true });
// Node.js 20 gives each result of `{ ...old, added }` a hidden class of its own, which slows down all code that reads
// it. It does not if the literal begins with an empty spread.
writeFileSync(bundle, outputFiles[0].text.replace(/\{(\s+)\.\.\./g, "{ ...null,$1..."));

// Nearly all objects die young, so it is cheapest to collect them seldom, and on one thread.
const flags = ["--min-semi-space-size=64", "--max-semi-space-size=64", "--single-threaded-gc"];
const { status } = spawnSync(process.execPath, [...flags, bundle, ...process.argv.slice(2)], { stdio: "inherit" });
process.exitCode = status ?? 1;
