import { expect, test } from "vitest";
import { Journal } from "./journal.js";

/** Each reading is a second and a kind: `w` has a write, `h` only heartbeats, and `-` nothing at all. */
function play(readings: string) {
  const journal = new Journal();
  journal.begin({ run: "run", revision: 0, at: 0 });
  let revision = 0;
  for (const reading of readings.split(" ")) {
    const at = Number.parseInt(reading, 10) * 1000;
    const transactions = reading.endsWith("-") ? [] : [{ revision: ++revision, at, changes: [{ key: "key" }] }];
    journal.add({ revision, transactions, matters: reading.endsWith("w") }, at);
  }
  return journal;
}

function saveAll(journal: Journal): string[] {
  const saved = [];
  for (let segment = journal.next; segment; segment = journal.next) {
    saved.push(`${segment.from}-${segment.to} at ${segment.since / 1000}-${segment.until / 1000}`);
    journal.confirm(segment);
  }
  return saved;
}

test.each([
  ["a write after a quiet time is saved at once", "20h 30w", ["0-2 at 0-30"]],
  ["later ones wait for twenty seconds", "1w 2w 15w 21- 22w", ["0-1 at 0-1", "1-3 at 1-21"]],
  ["heartbeats wait for four minutes", "40h 80h 120h 160h 200h 240h 280h", ["0-6 at 0-240"]],
  ["an etcd that does not change costs no file", "20- 300- 9000-", []],
  ["a silence with a write in it is a hole", "20h 200w", ["0-1 at 0-20", "1-2 at 200-200"]],
  ["one with only heartbeats is none", "20h 200h 210w", ["0-3 at 0-210"]],
])("%s", (_, readings, expected) => {
  expect(saveAll(play(readings))).toEqual(expected);
});

test("it is safe up to the last reading before a write that is not saved", () => {
  const journal = play("20h 40w 45w 50h");
  expect(journal.safeUntil).toBe(20_000);
  saveAll(journal);
  expect(journal.safeUntil).toBe(40_000);
});

test("when memory is short it saves early, and drops only what the store has left waiting", () => {
  const [prompt, slow] = [play("40h 240h 241h"), play("20h 40w 45w 50h")];
  expect(prompt.makeRoom(241_000)).toBe(true);
  expect(saveAll(prompt)).toEqual(["0-2 at 0-240", "2-3 at 240-241"]);
  expect(slow.makeRoom(50_000)).toBe(false);
  expect([slow.safeUntil, slow.unsavedBytes]).toEqual([0, 0]);
});
