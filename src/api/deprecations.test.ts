import { expect, test } from "vitest";
import { recordedUse } from "./deprecations.js";

const hour = 3_600_000;
const widgets = { api: "example.test/v1beta1 widgets", removedIn: "1.34" };
const recorded = recordedUse(undefined, [widgets], "1.33.4", 0);

test.each([
  ["is kept when the API servers have forgotten it", [], "1.33.4", 31 * 24, [0]],
  ["is forgotten after 35 days", [], "1.33.4", 35 * 24, []],
  ["is forgotten once it is no longer served", [], "1.34.3", 1, []],
  ["is not written again on the same day", [widgets], "1.33.4", 23, [0]],
  ["stays fresh while it goes on", [widgets], "1.33.4", 40 * 24, [40 * 24]],
])("the use of a deprecated API %s", (_, inUse, version, hours, lastSeen) => {
  const record = recordedUse(recorded, inUse, version, hours * hour);
  expect(record.map((entry) => Date.parse(entry.lastSeen) / hour)).toEqual(lastSeen);
});
