// The seeds after those of the gate. They run faster in the command's bundle than under vitest.
import { execa } from "execa";
import { expect, test } from "vitest";

test("seeds 21 to 800 keep every rule, converge, and leave nothing", { timeout: 15 * 60_000 }, async () => {
  const run = execa({ reject: false, all: true, timeout: 14 * 60_000 });
  const { all, exitCode } = await run`node test/simulation/bundle.js --from 21 --seeds 780`;
  expect(all).toContain("780 of 780 seeds passed");
  expect(exitCode).toBe(0);
});
