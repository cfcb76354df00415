import { Command } from "commander";
import { expect, test } from "vitest";
import { InputError } from "../../../errors.js";
import { addLoadOptions, loadSettings } from "./options.js";

const settingsOf = (args) => loadSettings(addLoadOptions(new Command()).parse(args, { from: "user" }).opts(), 7);

test.each([
  ["", { source: { kind: "constant", rate: 7 }, keepAlive: true }],
  ["--rate 0.5", { source: { rate: 0.5 } }],
  ["--rate 30/m", { source: { rate: 0.5 } }],
  ["--rate 5/100ms --targets t", { source: { kind: "targets", file: "t", rate: 50 } }],
  ["--replay l", { source: { kind: "replay", file: "l", speed: 1, methods: undefined } }],
  ["--replay l --speed 10x --max-gap 2s", { source: { speed: 10, maxGapMs: 2000 } }],
  ["--replay l --methods get,Post", { source: { methods: ["GET", "POST"] } }],
  ["--connect-to 10.0.0.5", { connectTo: { host: "10.0.0.5", port: undefined } }],
  ["--connect-to [::1]:8443", { connectTo: { host: "::1", port: 8443 } }],
  ["--request-timeout 2s --max-in-flight 9 --no-keep-alive", { timeoutMs: 2000, maxInFlight: 9, keepAlive: false }],
])("reads %j", (args, settings) => {
  expect(settingsOf(args.split(" ").filter(Boolean))).toMatchObject(settings);
});

test("collects headers, and splits each at its first colon", () => {
  expect(settingsOf(["-H", "A: b:c", "-H", "D:e"]).headers.flat()).toEqual(["A", "b:c", "D", "e"]);
});

test.each([
  ["--rate 0", "--rate 0"],
  ["--rate 1,000", "--rate 1,000"],
  ["--rate 5/0s", "--rate 5/0s"],
  ["--rate 100001", "up to 100000"],
  ["--replay l --rate 5", "Use --speed"],
  ["--replay l --targets t", "not both"],
  ["--replay l --speed 0", "--speed 0"],
  ["--replay l --methods GET,CONNECT", "other than CONNECT"],
  ["--speed 2", "Add --replay"],
  ["--methods POST", "Add --targets"],
  ["--max-in-flight 1.5", "whole number"],
  ["--request-timeout 0s", "above zero"],
  ["--request-timeout 30d", "the limit is 1d"],
  ["--connect-to host:70000", "--connect-to"],
  ["--cacert absent.pem", "ENOENT"],
  ["--cacert package.json", "no certificate"],
])("refuses %s", (args, message) => {
  expect(() => settingsOf(args.split(" "))).toThrow(InputError);
  expect(() => settingsOf(args.split(" "))).toThrow(message);
});

test.each(["Bearer secret", "A: secret\r\nB: c"])("refuses the header %j without printing it", (header) => {
  expect(() => settingsOf(["-H", header])).toThrow(/^--header: not a header(?!.*secret)/s);
});
