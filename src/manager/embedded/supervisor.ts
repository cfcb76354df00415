// The supervisor's process. It handles no signal: it may end at any moment, and the next one carries on.
import { daemonLog } from "../../host/logger.js";
import { homeAt, requireInstallation } from "./home.js";
import { supervise } from "./supervise.js";

const log = daemonLog();
await supervise(requireInstallation(homeAt(process.argv[2])), log);
process.exit();
