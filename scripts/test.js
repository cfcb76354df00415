// `npm test`. The simulation only computes, and the other suites mostly wait, so it runs in the time that they leave.
import { execa } from "execa";

const vitest = [process.execPath, "node_modules/vitest/vitest.mjs", "run"];
const run = ([program, ...args], options) => execa(program, args, { reject: false, ...options });

const simulation = run(["nice", "-n", "15", ...vitest, "--project=simulation"], { all: true });
const results = [];
for (const suites of ["--project=!simulation", "--config=test/e2e/vitest.config.ts"]) {
  results.push(await run([...vitest, suites], { stdio: "inherit" }));
}
results.push(await simulation);
console.log(results.at(-1).all);
process.exitCode = results.some(({ failed }) => failed) ? 1 : 0;
