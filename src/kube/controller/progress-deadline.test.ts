import { expect, test } from "vitest";
import { conditionsFor, expecting, ready, relayed, stalled, waiting } from "../objects/conditions.js";
import { withProgressDeadline } from "./progress-deadline.js";

/** What is reported last, after a pass with each condition, ten minutes apart. */
function after(conditions, generations = []) {
  let [stored, shown] = [{}, undefined];
  for (const [index, condition] of conditions.entries()) {
    const [now, generation = 1] = [(index + 1) * 600_000, generations[index]];
    shown = withProgressDeadline(condition, stored, generation, now);
    stored = conditionsFor(shown, { metadata: { name: "a", generation } }, stored, now);
  }
  return `${shown.state} ${shown.message}`;
}

const held = waiting("Draining", "held");
const thrice = (condition) => [condition, condition, condition];

test.each([
  ["a wait within its deadline", [held, held], "waiting held"],
  ["a wait past it", thrice(held), "stalled for over 15m: held"],
  ["a wait long past it", [...thrice(held), ...thrice(held)], "stalled for over 15m: held"],
  ["a wait whose message moves on", [held, held, waiting("Draining", "nearly")], "waiting nearly"],
  ["a wait that begins again", [...thrice(held), ready("fine"), held], "waiting held"],
  ["a wait that follows a stall", [...thrice(stalled("Draining", "held")), held], "waiting held"],
  ["errors in ever new words", ["a", "b", "c"].map((id) => waiting("Retrying", id)), "stalled for over 15m: c"],
  ["a wait with an end of its own", thrice(expecting("Soaking", "until noon")), "waiting until noon"],
  ["a part's wait, in its owner", thrice(relayed(held)), "waiting held"],
  ["a part that no controller reports on", thrice(relayed(waiting("Pending", "mute"))), "stalled for over 15m: mute"],
  [
    "a wait with its own deadline and advice",
    thrice({ ...held, progressDeadlineMs: 60_000, advice: "Ask for help" }),
    "stalled for over 1m: held. Ask for help",
  ],
])("%s", (_, conditions, shown) => {
  expect(after(conditions)).toBe(shown);
});

test("a new spec gets a new deadline", () => {
  expect(after(thrice(held), [1, 1, 2])).toBe("waiting held");
});
