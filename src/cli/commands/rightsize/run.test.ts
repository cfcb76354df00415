import { Command } from "commander";
import { expect, test } from "vitest";
import { addRun, buildPlan } from "./run.js";

function plan(line) {
  const program = new Command().exitOverride().configureOutput({ writeErr() {} });
  addRun(program);
  const [run] = program.commands;
  run.action(() => {}).parse(["-f", "web.yaml", ...line.split(" ")], { from: "user" });
  return buildPlan(run.opts());
}

const minutes = 60_000;

test("the preset is the published method", () => {
  expect(plan("--service web --preset published")).toMatchObject({
    runs: 10,
    durationMs: 20 * minutes,
    untilSteady: false,
    intervalMs: minutes,
    load: { source: { kind: "constant", rate: 1 } },
    resources: ["memory"],
    settings: { strategy: "median", deadBand: 0.05, warmUp: 0 },
  });
});

test("each number of the preset is a flag, before it or after", () => {
  expect(
    plan("--service web --runs 2 --duration 1m --preset published --interval 5s --rate 3 --dead-band 2%"),
  ).toMatchObject({
    runs: 2,
    durationMs: minutes,
    intervalMs: 5000,
    load: { source: { rate: 3 } },
    settings: { strategy: "median", deadBand: 0.02 },
  });
});

test("without the preset, the median too drops the warm-up and stops when steady", () => {
  expect(plan("--service web --strategy median")).toMatchObject({
    runs: 1,
    untilSteady: true,
    settings: { warmUp: "auto" },
  });
});

test.each([
  ["", 2 * minutes],
  [" --duration 30s", 30_000],
  [" --no-verify", undefined],
  [" --live", undefined],
  [" --live --write", 2 * minutes],
])("tries new requests on live workloads only with --write: '%s'", (flags, verifyMs) => {
  expect(plan(`--service web${flags}`).verifyMs).toBe(verifyMs);
});

test.each([
  ["--write", "--service NAME or --url URL"],
  ["--service web --url http://web.example", "cannot be used with"],
  ["--url web.example", "not an HTTP URL"],
  ["--service web/x", "give a name"],
  ["--service web --path @other.example", "begin it with a slash"],
  ["--service web --connect-to 127.0.0.1", "goes with --url"],
  ["--service web --runs 0", "1 or more"],
  ["--service web --runs 3", "Add --duration"],
  ["--service web --preset published --duration 30s", "--interval 60s"],
  ["--service web --duration 30d", "the limit is 7d"],
])("refuses %s", (line, message) => {
  expect(() => plan(line)).toThrow(message);
});
