// Runs the commands of docs/tutorial.md as they stand, and looks in their output for the lines that it shows.
import { readFileSync } from "node:fs";
import { execa } from "execa";
import { expect, it } from "vitest";
import { packageRoot } from "../../src/host/paths.js";
import { useOwnManager } from "../support/e2e.js";

const page = readFileSync("docs/tutorial.md", "utf8");
const steps = [...page.matchAll(/^```sh\n(.*?)\n```\n(?:\n```text\n(.*?)\n```)?/gms)].map(([, commands, shown]) => ({
  commands,
  shown: shown?.split("\n") ?? [],
}));
/** The suite ends with this very command, and then checks that nothing is left. */
const purge = "npx sendan down --purge";
/** Each step has a shell of its own, so it first repeats the earlier steps' `export` lines. */
const exports = [];

async function follow({ commands, shown }) {
  const script = [...exports, commands.replace(purge, "")].join("\n");
  const { stdout } = await execa("bash", ["-e", "-c", script], { cwd: packageRoot });
  exports.push(...commands.split("\n").filter((line) => line.startsWith("export ")));
  const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  for (const line of shown) expect(stdout).toMatch(new RegExp(`^${line.split("...").map(literal).join(".*")}$`, "m"));
}

useOwnManager(() => follow(steps[0]));

it("starts with npm start, and ends with a purge", () => {
  expect([steps[0].commands, steps.at(-1).commands.split("\n").at(-1)]).toEqual(["npm start", purge]);
});

for (const step of steps.slice(1)) it(step.commands.split("\n")[0], () => follow(step));
