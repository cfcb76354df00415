import fc from "fast-check";
import { expect, test } from "vitest";
import { fileName, parseFileName, runName } from "./files.js";
import { backupBase, nearestPoint, outdated, ownBases, reachableTimes, reaches, segmentsBetween } from "./timeline.js";

const [run, later] = [runName(0, "7"), runName(500, "7")];

/** Such as `segment 10-20 at 100-200`: its revisions, then its times. */
function file(text: string, inRun = run) {
  const [from, to, since, until] = text.match(/\d+/g).map(Number);
  return { kind: text.split(" ")[0], run: inRun, from, to, since, until };
}
const way = (files, target, bases = ownBases(files)) => {
  const point = nearestPoint(bases, files, target);
  return point && [point.at, point.base.from, ...point.segments.map(({ to }) => to)];
};

const whole = [
  "snapshot 10-12 at 0-5",
  "segment 10-20 at 0-100",
  "segment 20-30 at 100-200",
  "snapshot 25-26 at 150-155",
  "segment 30-40 at 200-300",
].map((text) => file(text));
const without = (...indexes) => whole.filter((_, index) => !indexes.includes(index));

test("a file's name says all that it holds", () => {
  for (const one of whole) expect(parseFileName(fileName(one))).toEqual(one);
  for (const name of ["notes.txt", `${run}/a-b-1-2.segment`]) expect(parseFileName(name)).toBeUndefined();
});

test("a Backup that has later writes than the last segment is the newest point, though its second began earlier", () => {
  const withBackup = (from) => [
    ...ownBases(whole),
    backupBase("last", { since: 0, until: 1000 }, { etcdId: "7", from, to: 41 }),
  ];
  expect(way(whole, Infinity, withBackup(41))).toEqual([300, 41]);
  expect(way(whole, Infinity, withBackup(39))).toEqual([300, 25, 30, 40]);
});

test.each([
  ["a time before the first snapshot is complete", whole, 4, undefined],
  ["a time within a segment", whole, 50, [50, 10, 20]],
  ["a time while a snapshot was being taken", whole, 152, [152, 10, 20, 30]],
  ["a later time, from the newer snapshot", whole, 250, [250, 25, 30, 40]],
  ["the newest point", whole, Infinity, [300, 25, 30, 40]],
  ["the same without the newer snapshot", without(3), Infinity, [300, 10, 20, 30, 40]],
  ["only as far as a missing segment", without(2, 3), Infinity, [100, 10, 20]],
  ["a snapshot alone, if its segment is missing", without(2), Infinity, [150, 25]],
  ["no replay that may end before its snapshot", [file("snapshot 15-25 at 90-95"), whole[1]], Infinity, [90, 15]],
  ["not into the time when nobody listened", [...whole, file("segment 40-50 at 900-950")], 800, [300, 25, 30, 40]],
  ["past that time", [...whole, file("segment 40-50 at 900-950")], 920, [920, 25, 30, 40, 50]],
  ["not into another run", [...whole, file("segment 40-50 at 500-600", later)], Infinity, [300, 25, 30, 40]],
])("the way leads to %s", (_, files, target, expected) => {
  expect(way(files, target)).toEqual(expected);
});

test.each([
  ["of the same etcd", { etcdId: "7", from: 22, to: 22 }, run, [300, 22, 30, 40]],
  ["of another etcd", { etcdId: "8", from: 22, to: 22 }, run, [120, 22]],
  ["by an earlier release", undefined, run, [120, 0]],
  ["from before the run", { etcdId: "7", from: 22, to: 22 }, later, [120, 22]],
])("changes are replayed on a Backup only if it is part of their run: one %s", (_, position, inRun, expected) => {
  const segments = without(0, 3).map((one) => ({ ...one, run: inRun }));
  expect(way(segments, Infinity, [backupBase("daily", { since: 120, until: 125 }, position)])).toEqual(expected);
});

test("a missing segment is a gap until the next snapshot, and calls for one if there is none", () => {
  const times = (files) => reachableTimes(ownBases(files), files, 10).flatMap(({ since, until }) => [since, until]);
  expect([times(whole), times(without(1))]).toEqual([
    [5, 300],
    [5, 5, 155, 300],
  ]);
  expect([whole, without(1), without(1, 3), without(4)].map((files) => reaches(files, run, 40))).toEqual([
    true,
    true,
    false,
    false,
  ]);
});

test("the segments of any archivers, with any missing, are used only if they hold every revision", () => {
  const span = fc.tuple(fc.nat(30), fc.nat(8)).map(([from, length]) => file(`segment ${from}-${from + length} at 0-0`));
  const revisions = Array.from({ length: 15 }, (_, index) => index + 6);
  const holdAll = (segments) => revisions.every((one) => segments.some(({ from, to }) => from < one && one <= to));
  const property = fc.property(fc.array(span, { maxLength: 40, size: "max" }), (files) => {
    const used = segmentsBetween(files, { run, after: 5, through: 20 });
    return used ? holdAll(used) : !holdAll(files);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("pruning leaves every time that must be reached, and nothing from before the snapshot that the oldest needs", () => {
  const pruned = (since, sound = whole) => outdated(whole, sound, since, run).map((one) => whole.indexOf(one));
  expect([pruned(154), pruned(155), pruned(1000, without(3))]).toEqual([[], [0, 1], []]);
  for (const target of [155, 200, 300]) expect(way(without(...pruned(155)), target)).toEqual(way(whole, target));
});

test("each of two runs keeps its own snapshot, until it has ended too long ago", () => {
  const brief = [file("snapshot 11-11 at 10-15", later), file("segment 11-15 at 10-60", later)];
  const files = [...whole, ...brief];
  expect([outdated(files, files, 50, run), outdated(files, files, 100, run)]).toEqual([[], brief]);
});
