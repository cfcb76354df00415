// The simulated cloud's daemon.
import { Command } from "commander";
import { Failure } from "../../errors.js";
import { daemonLog } from "../../host/logger.js";
import { startSim } from "./daemon.js";

const { folder } = new Command("sendan-sim")
  .requiredOption("--folder <dir>", "where the simulated cloud keeps its world")
  .parse()
  .opts<{ folder: string }>();
const log = daemonLog();

try {
  const sim = await startSim(folder, { onError: (err, call) => log.error({ err, call }, "a call failed") });
  log.info({ url: sim.endpoint.url }, "ready");
  await new Promise((resolve) => process.on("SIGTERM", resolve).on("SIGINT", resolve));
  await sim.stop();
} catch (error) {
  console.error(error instanceof Failure ? error.message : error);
  process.exit(1);
}
