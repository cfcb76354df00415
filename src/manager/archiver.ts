// The embedded manager's archiver: `node archiver.js --settings FILE`. It has the controllers' settings and rights.
import { daemonLog } from "../host/logger.js";
import { serveArchiver } from "./runtime/archiver.js";
import { readSettings } from "./settings.js";

const { client, shard } = readSettings();
await serveArchiver({ client, log: daemonLog(), shard });
