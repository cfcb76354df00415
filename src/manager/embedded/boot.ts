// What the systemd unit runs: `boot.js start HOME` as the host boots, and `boot.js stop HOME` as it shuts down.
// Unlike `up`, a start fetches, builds and makes nothing. So it needs no network, and never begins an empty manager.
import { readIfPresent } from "../../host/files.js";
import { exitWithError } from "../../host/logger.js";
import { quietly } from "../../host/steps.js";
import { ensureKernelSettings } from "../../providers/local/index.js";
import { stopEverything } from "./down.js";
import { findInstallation, homeAt, type Installation, requireInstallation } from "./home.js";
import { withHomeLock } from "./prepare.js";
import { controllersSettingsFile, startService } from "./services.js";
import { writePrivate } from "./stored.js";

async function start(installation: Installation): Promise<void> {
  // The manager may have clusters elsewhere, so it starts in any case.
  await ensureKernelSettings(console.log).catch((error) => console.error(error.message));
  await startService(installation, "supervisor");
}

async function stop(installation: Installation): Promise<void> {
  // Stopping the controllers removes this file, and without it they would wait for `up` after the boot.
  const file = controllersSettingsFile(installation.home);
  const settings = readIfPresent(file);
  const keepSettings = async () => settings && (await writePrivate(file, settings));
  await stopEverything(installation, quietly, { warn: console.error, managerStopped: keepSettings });
}

const [event, root] = process.argv.slice(2);
const home = homeAt(root);
try {
  if (!findInstallation(home)) console.log(`There is no manager in ${home.root}.`);
  else await withHomeLock(home, () => (event === "stop" ? stop : start)(requireInstallation(home)));
} catch (error) {
  exitWithError(error);
}
