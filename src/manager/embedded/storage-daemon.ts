// The local cloud's storage backend. It is started inside the cloud's network namespace.
import { statSync } from "node:fs";
import { daemonLog, exitWithError } from "../../host/logger.js";
import { dnsAddress } from "../../providers/local/index.js";
import { cloudLayout } from "../../providers/local/layout.js";
import { startStorage } from "../../providers/tgt/index.js";
import { homeAt } from "./home.js";

const home = homeAt(process.argv[2]);
const { namespace } = cloudLayout(home.cloud);
/** The manager and the machines share the disk, and one claim must not stop them. */
const reservedBytes = 2 * 2 ** 30;
const inode = (path: string) => statSync(path, { throwIfNoEntry: false })?.ino;

try {
  await startStorage(home.storage, dnsAddress(home.cloud), daemonLog(), reservedBytes);
} catch (error) {
  exitWithError(error);
}

// When the cloud's network is made anew, the supervisor starts this again inside it.
setInterval(() => inode(namespace) === inode("/proc/self/ns/net") || process.exit(), 1000);
