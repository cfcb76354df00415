// `node scripts/checkout.js FILE ARGS`: installs and builds a fresh clone, then runs the file. It imports no dependency.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const root = join(import.meta.dirname, "..");

function run(program, ...args) {
  const { status, error } = spawnSync(program, args, { cwd: root, stdio: "inherit" });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}

// A pull may have added a dependency since the last install.
const { dependencies, devDependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const names = Object.keys({ ...dependencies, ...devDependencies });
if (!names.every((name) => existsSync(join(root, "node_modules", name)))) run("npm", "ci", "--include=dev");
run(process.execPath, "scripts/build.js");

// The file runs in this process, so that after Ctrl-C npm waits until it has cleaned up.
process.argv.splice(1, 2, join(root, process.argv[2]));
await import(pathToFileURL(process.argv[1]));
