import { statSync } from "node:fs";
import { identify } from "../../host/processes.js";

/** File times advance in ticks, so a write within the tick of the last one would not show. */
const settledMs = 2000;

/**
 * Text that is the same only for as long as the file has not been written to, or nothing if that cannot be promised.
 * Every write sets the time of change, which no program can put back. A power cut can, so the boot is part of it.
 */
export function fingerprintOf(file: string): string | undefined {
  const now = Date.now();
  const { ino, size, ctimeMs, ctimeNs } = statSync(file, { bigint: true });
  const isSettled = now - Number(ctimeMs) > settledMs;
  return isSettled ? [identify(process.pid)?.boot, ino, size, ctimeNs].join(".") : undefined;
}
