// How long the command takes to start, beside Node.js doing nothing.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { median } from "../dist/rightsize/statistics.js";

function milliseconds(...args) {
  const began = performance.now();
  const { status, stderr } = spawnSync(process.execPath, args);
  if (status !== 0) throw new Error(String(stderr));
  return performance.now() - began;
}

export function run() {
  const command = join(import.meta.dirname, "../bin/sendan.js");
  const rounds = Array.from({ length: 21 }, () => [milliseconds(command, "--help"), milliseconds("-e", "0")]);
  const [help, bare] = [0, 1].map((side) => median(rounds.map((round) => round[side])));
  const note = `${help.toFixed(0)} ms and ${bare.toFixed(0)} ms`;
  return [{ measure: "sendan --help, over node -e 0", value: (help / bare).toFixed(2), target: "3 or less", note }];
}
