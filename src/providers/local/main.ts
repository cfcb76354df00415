// The local cloud's daemon. It handles no signal: it may end at any moment, and the next one carries on.
import { Command } from "commander";
import { daemonLog, exitWithError } from "../../host/logger.js";
import { startCloud } from "./daemon.js";

const { folder, egress } = new Command("sendan-cloud")
  .requiredOption("--folder <dir>", "where the cloud keeps its state")
  .option("--egress", "let machines reach the networks that this host can", false)
  .parse()
  .opts<{ folder: string; egress: boolean }>();

// Machines' files get their usual modes, whatever the mask of the shell that started the cloud.
process.umask(0o022);

await startCloud(folder, egress, daemonLog()).catch(exitWithError);
