import { type Logger, pino } from "pino";

/**
 * A daemon's log, as JSON lines. A line that cannot be written, as on a full disk, is dropped: pino's own destination
 * would throw into the work that logged it, and then retry for ever as the process exits.
 */
export function daemonLog(output: NodeJS.WriteStream = process.stderr): Logger {
  output.on("error", () => {});
  return pino({ base: undefined, timestamp: pino.stdTimeFunctions.isoTime }, output);
}
