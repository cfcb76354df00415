import { expect, test } from "vitest";
import { expecting, stalled, waiting } from "../../domain/reasons/index.js";
import { conditionsFor, ready, relayed } from "../objects/conditions.js";
import { ProgressDeadlines } from "./progress-deadline.js";

/**
 * What is reported last, after a pass with each condition, ten minutes apart. A string is a pass that took that step.
 * Unless `remembers`, each pass is by a new process.
 */
function after(passes, generations = [], remembers = true) {
  let [stored, shown, deadlines] = [{}, ready("at first"), new ProgressDeadlines()];
  for (const [index, outcome] of passes.entries()) {
    const [now, generation = 1] = [(index + 1) * 600_000, generations[index]];
    if (!remembers) deadlines = new ProgressDeadlines();
    const pass = { key: "a", generation, stored, now };
    const reported =
      typeof outcome === "string" ? deadlines.afterSteps(pass, outcome) : deadlines.afterWait(pass, outcome);
    if (!reported) continue;
    shown = reported;
    stored = conditionsFor(shown, { metadata: { name: "a", generation } }, stored, now);
  }
  return `${shown.state} ${shown.message}`;
}

const saying = (...messages) => messages.map((message) => waiting("Starting", message));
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
  ["a counter that only rises", saying("try 1", "try 2", "try 3"), "stalled for over 15m: try 3"],
  [
    "a time that only passes",
    saying("silent for 50s", "silent for 10m50s", "silent for 21m"),
    "stalled for over 15m: silent for 21m",
  ],
  [
    "a date that only moves",
    saying(...[1, 2, 3].map((day) => `next try at 2030-01-0${day}T10:00:00Z`)),
    "stalled for over 15m: next try at 2030-01-03T10:00:00Z",
  ],
  ["a count that nears its total", saying("1 of 9 ready", "2 of 9 ready", "3 of 9 ready"), "waiting 3 of 9 ready"],
  ["a count that nears zero", saying("deleting 30", "deleting 20", "deleting 10"), "waiting deleting 10"],
  ["one machine after another", saying("for main-1", "for main-2", "for main-3"), "waiting for main-3"],
])("%s", (_, conditions, shown) => {
  expect(after(conditions)).toBe(shown);
  expect(after(conditions, [], false)).toBe(shown);
});

const looping = "stalled for over 15m: it keeps taking the same steps, which change nothing:";

test.each([
  ["a count that goes up and down", saying("1 of 2", "0 of 2", "1 of 2"), "stalled for over 15m: 1 of 2"],
  ["two waits that take turns", saying("off", "on", "off", "on"), "stalled for over 15m: on"],
  ["a step that is repeated", thrice("configure"), `${looping} configure`],
  ["two steps that undo each other", ["add", "drop", "add", "drop"], `${looping} drop`],
  ["steps that move on", ["cordon", "evict", "power-off"], "ready at first"],
  ["a step that is due again after a rest", ["renew", ready("fine"), "renew", ready("fine"), "renew"], "ready fine"],
  ["a wait that a repeated step interrupts", ["ask", held, "ask", held], "stalled for over 15m: held"],
  [
    "a step that a long wait repeats",
    ["ask", { ...held, progressDeadlineMs: 9e6 }, { ...held, progressDeadlineMs: 9e6 }, "ask"],
    "waiting held",
  ],
])("%s", (_, passes, shown) => {
  expect(after(passes)).toBe(shown);
});

test("a new spec gets a new deadline", () => {
  expect(after(thrice(held), [1, 1, 2])).toBe("waiting held");
});
