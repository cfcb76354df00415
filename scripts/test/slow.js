// `npm run test:slow -- [NAME...] [VITEST OPTIONS]` runs the suites that are named, or all, one at a time.
import { build } from "esbuild";
import { columns } from "../../dist/table.js";
import { slowSuites } from "./slow-suites.js";
import { runSuite, sumUp, vitest } from "./suite.js";

const args = process.argv.slice(2);
const firstOption = args.findIndex((arg) => arg.startsWith("-"));
const [names, options] = firstOption < 0 ? [args, []] : [args.slice(0, firstOption), args.slice(firstOption)];

async function commandFor(name) {
  if (name === "qemu") return vitest("--project=qemu", "--no-file-parallelism");
  // Each of its tests builds on the one before, and would wait for most of an hour in vain.
  if (name === "modern-host") return vitest("--project=modern-host", "--bail=1");
  if (name !== "openstack") return vitest("--project=slow", `test/slow/${name}.test.ts`);
  const outfile = "node_modules/.cache/openstack.mjs";
  const forNode = { platform: "node", format: "esm", target: "node20", packages: "external" };
  await build({ entryPoints: ["test/openstack/main.ts"], bundle: true, outfile, logLevel: "warning", ...forNode });
  return [process.execPath, outfile];
}

function list() {
  const rows = Object.entries(slowSuites).map(([name, [minutes, subject]]) => [name, `${minutes} min`, subject]);
  const total = Object.values(slowSuites).reduce((sum, [minutes]) => sum + minutes, 0);
  return columns([["SUITE", "TAKES", "TESTS"], ...rows, ["all", `${total} min`, ""]]).join("\n");
}

const unknown = names.find((name) => !Object.hasOwn(slowSuites, name));
if (unknown) {
  console.error(`There is no slow suite "${unknown}". Choose from:\n\n${list()}`);
  process.exitCode = 2;
} else if (options.some((option) => ["--list", "--help", "-h"].includes(option))) {
  console.log(`${list()}\n\nRun one with: npm run test:slow -- NAME`);
} else {
  if (names.length === 0) console.log(`${list()}\n`);
  const runs = [];
  for (const name of names.length > 0 ? names : Object.keys(slowSuites)) {
    runs.push(await runSuite(name, [...(await commandFor(name)), ...options]));
  }
  sumUp(runs);
}
