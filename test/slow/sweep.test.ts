// The seeds after those of the gate. They run faster in the command's bundle than under vitest.
import { execa } from "execa";
import { expect, test } from "vitest";

test("seeds 21 to 1,000 keep every rule, converge, and leave nothing", { timeout: 15 * 60_000 }, async () => {
  const run = execa({ reject: false, all: true, timeout: 14 * 60_000 });
  const { all, exitCode } = await run`node test/simulation/bundle.js --from 21 --seeds 980`;
  expect(all).toContain("980 of 980 seeds passed");
  expect(exitCode).toBe(0);
});
