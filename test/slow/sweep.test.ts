// The seeds after those of the gate. They run faster in the command's bundle than under vitest.
import { execa } from "execa";
import { expect, test } from "vitest";

test("seeds 21 to 700 keep every rule, converge, and leave nothing", { timeout: 15 * 60_000 }, async () => {
  const run = execa({ reject: false, all: true, timeout: 14 * 60_000 });
  const { all, exitCode } = await run`node test/simulation/bundle.js --from 21 --seeds 680`;
  expect(all).toContain("680 of 680 seeds passed");
  expect(exitCode).toBe(0);
});
