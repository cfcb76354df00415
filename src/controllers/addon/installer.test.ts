import { expect, test } from "vitest";
import { carryOut } from "./installer.js";

test("applies no further object once its pass is asked to stop", async () => {
  const [stop, applied] = [new AbortController(), []];
  const apply = async ({ metadata }) => {
    applied.push(metadata.name);
    if (metadata.name === "b") stop.abort(new Error("overdue"));
  };
  const objects = ["a", "b", "c"].map((name) => ({ metadata: { name } }));
  await expect(carryOut({ apply }, { do: "install", objects }, stop.signal)).rejects.toThrow("overdue");
  expect(applied).toEqual(["a", "b"]);
});
