// `npm test`. The simulation only computes, and the other suites mostly wait, so it runs in the time that they leave.
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";

async function suites(name, selection, { before = [], ...options }) {
  const report = join(import.meta.dirname, "../node_modules/.cache", `${name}.json`);
  await rm(report, { force: true });
  const reporters = ["--reporter=default", "--reporter=json", `--outputFile.json=${report}`];
  const [program, ...args] = [...before, process.execPath, "node_modules/vitest/vitest.mjs", "run", selection];
  const { failed, all } = await execa(program, [...args, ...reporters], { reject: false, ...options });
  // A run that fails before its first test writes no report.
  const files = await readFile(report, "utf8").then(
    (text) => JSON.parse(text).testResults,
    () => [],
  );
  return { name, failed, all, files };
}

const simulation = suites("simulation", "--project=simulation", { before: ["nice", "-n", "15"], all: true });
const runs = [
  await suites("parts", "--project=!simulation", { stdio: "inherit" }),
  await suites("end-to-end", "--config=test/e2e/vitest.config.ts", { stdio: "inherit" }),
  await simulation,
];
console.log(runs.at(-1).all);

// What failed is said again, because a log is often cut to its end.
const start = (message) => message.split("\n").slice(0, 6).join("\n").slice(0, 600);
const files = runs.flatMap((run) => run.files);
const tests = files.flatMap((file) => file.assertionResults.map((test) => ({ ...test, file: file.name })));
const having = (status) => tests.filter((test) => test.status === status);
for (const { name, message } of files) if (message) console.log(`FAIL ${name}\n${start(message)}`);
for (const { file, fullName, failureMessages } of having("failed")) {
  console.log(`FAIL ${file} > ${fullName}\n${start(failureMessages.join("\n"))}`);
}
for (const { name, failed } of runs) console.log(`${name}: ${failed ? "failed" : "passed"}`);
console.log(`${having("passed").length} passed, ${having("failed").length} failed`);
process.exitCode = runs.some(({ failed }) => failed) ? 1 : 0;
