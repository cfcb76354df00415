import { readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sendan } from "../../test/support/cli.js";

const env = { SENDAN_HOME: join(tmpdir(), `sendan-absent-${process.pid}`), SENDAN_KUBECONFIG: undefined };

test.each([
  ["aply", 2, "Did you mean apply?"],
  ["scale shop --pool main --replicas two", 2, "Write a whole number"],
  ["delete shop --wait --timeout soon", 2, '"soon" is not a duration'],
  ["apply -f missing.yaml", 2, "cannot read missing.yaml: there is no such file"],
  ["image build --version 1.2.3", 2, 'Kubernetes "1.2.3": the guardrails need 1.32 or later'],
  ["ap\x1b[2Jply", 2, "unknown command 'ap\\u001b[2Jply'"],
  ["apply -f \x1b]0;title\x07", 2, "cannot read \\u001b]0;title\\u0007"],
  ["get clusters", 1, "sendan up"],
])("sendan %j exits %i with only a message", async (line, exitCode, message) => {
  const outcome = await sendan(line.split(" "), { env });
  expect(outcome).toMatchObject({ exitCode, stdout: "", stderr: expect.stringContaining(message) });
  const stackFrame = /^\s+at /m;
  expect(new Error().stack).toMatch(stackFrame);
  expect(outcome.stderr).not.toMatch(stackFrame);
});

test("prints its version, even to a reader that has gone", async () => {
  const { version } = JSON.parse(readFileSync("package.json", "utf8"));
  expect(await sendan(["--version"])).toMatchObject({ exitCode: 0, stdout: version });
  const unread = sendan(["--version"]);
  unread.stdout.destroy();
  expect(await unread).toMatchObject({ exitCode: 0, stderr: "" });
});

test("no command loads a library but commander before it runs, and each is in the reference", async () => {
  const { stdout } = await sendan(["--help"]);
  const commands = [...stdout.matchAll(/^ {2}(?!sendan|help)([a-z]+) {2,}/gm)].map(([, name]) => name);
  const reference = readFileSync("docs/cli.md", "utf8");
  expect(commands).toContain("apply");
  // With every command named, every file is loaded.
  const all = await sendan(["--help", ...commands], { env: { NODE_DEBUG: "esm" } });
  const loaded = [...all.stderr.matchAll(/Storing file:\S*\/node_modules\/([^/]+)\//g)].map(([, name]) => name);
  expect([all.exitCode, new Set(loaded)]).toEqual([0, new Set(["commander"])]);
  expect(commands.filter((name) => !reference.includes(`\`${name}`))).toEqual([]);
});
