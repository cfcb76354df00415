import { expect, test } from "vitest";
import { explain, runSeed } from "./chaos.js";

/** One test for each seed from `first` to `last`. */
export function testSeeds(first: number, last: number) {
  const seeds = Array.from({ length: last - first + 1 }, (_, index) => first + index);
  test.each(seeds)("seed %i keeps every rule, converges, and leaves nothing", async (seed) => {
    const outcome = await runSeed(seed);
    if (outcome.failure) expect.fail(explain(outcome));
  });
}
