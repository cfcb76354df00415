import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readState, stateFile } from "./state.js";

test("does not quote a damaged state file, which may hold secrets", () => {
  const folder = mkdtempSync(join(tmpdir(), "sendan-state-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(stateFile(folder), '{ "version": 1, "token": hunter2-and-the-rest" }');
  expect(() => readState(folder)).toThrow(/state.json is damaged/);
  expect(() => readState(folder)).not.toThrow("hunter2");
});
