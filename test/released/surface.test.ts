import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { surface } from "./surface.js";

// Lines are added to surface.txt with each release, and never changed or taken out.
test("every field, default, flag and template hash that was released is still there", async () => {
  const released = readFileSync(join(import.meta.dirname, "surface.txt"), "utf8")
    .trimEnd()
    .split("\n");
  const present = new Set(await surface());
  expect(released.filter((line) => !present.has(line))).toEqual([]);
});
