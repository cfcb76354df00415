import { type Logger, pino } from "pino";
import { Failure } from "../errors.js";

/**
 * A daemon's log, as JSON lines. A line that cannot be written, as on a full disk, is dropped: pino's own destination
 * would throw into the work that logged it, and then retry for ever as the process exits.
 */
export function daemonLog(output: NodeJS.WriteStream = process.stderr): Logger {
  output.on("error", () => {});
  return pino({ base: undefined, timestamp: pino.stdTimeFunctions.isoTime }, output);
}

/** Ends a daemon that could not start. A Failure needs no stack trace. */
export function exitWithError(error: unknown): never {
  console.error(error instanceof Failure ? error.message : error);
  process.exit(1);
}
