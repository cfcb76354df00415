// Runs one suite in a temporary folder of its own, and sums several up.
import { chmod, mkdtemp, readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { removeTree } from "../../dist/host/files.js";
import { columns } from "../../dist/table.js";
import { formatDuration } from "../../dist/time.js";
import { removeLeftovers } from "./leftovers.js";

export const vitest = (...args) => [process.execPath, "node_modules/vitest/vitest.mjs", "run", ...args];

// Ctrl-C or a closed terminal ends the tests, and this process then removes what they have left.
const interruption = new AbortController();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => interruption.abort());

/** `command` runs Vitest. The output of a suite in the `background` is printed when it ends. */
export async function runSuite(name, [program, ...args], { background = false } = {}) {
  if (interruption.signal.aborted) return { name, tookMs: 0, files: [], problems: ["it was not run"] };
  const began = performance.now();
  const scratch = await mkdtemp(join(tmpdir(), "sendan-test-"));
  // Some tests, and apt, work in it as other users.
  await chmod(scratch, 0o1777);
  const report = join(scratch, "report.json");
  const reporters = ["--reporter=default", "--reporter=json", `--outputFile.json=${report}`];
  const { failed, all } = await execa(program, [...args, ...reporters], {
    ...(background ? { all: true } : { stdio: "inherit" }),
    env: { TMPDIR: scratch },
    cancelSignal: interruption.signal,
    reject: false,
  });
  if (background) console.log(all);

  // A run that fails before its first test writes no report.
  const files = await readFile(report, "utf8").then(
    (text) => JSON.parse(text).testResults,
    () => [],
  );
  const leftovers = await removeLeftovers(scratch);
  await removeTree(scratch);
  const problems = [...(failed ? ["it failed"] : []), ...leftovers.map((leftover) => `it left ${leftover}`)];
  const tookMs = performance.now() - began;
  return { name, tookMs, files, problems: interruption.signal.aborted ? ["it was interrupted"] : problems };
}

/** Says again what failed, because a log is often cut to its end, and sets the exit code. */
export function sumUp(runs) {
  const start = (message) => message.split("\n").slice(0, 6).join("\n").slice(0, 600);
  const files = runs.flatMap((run) => run.files);
  const tests = files.flatMap((file) => file.assertionResults.map((test) => ({ ...test, file: file.name })));
  const having = (status) => tests.filter((test) => test.status === status);
  for (const { name, message } of files) if (message) console.log(`FAIL ${name}\n${start(message)}`);
  for (const { file, fullName, failureMessages } of having("failed")) {
    console.log(`FAIL ${file} > ${fullName}\n${start(failureMessages.join("\n"))}`);
  }
  const rows = runs.map(({ name, tookMs, problems }) => [
    name,
    formatDuration(tookMs),
    problems.join("; ") || "passed",
  ]);
  console.log(columns([...rows, ["in all", formatDuration(performance.now()), ""]]).join("\n"));
  console.log(`${having("passed").length} passed, ${having("failed").length} failed`);
  process.exitCode = runs.some(({ problems }) => problems.length > 0) ? 1 : 0;
}
