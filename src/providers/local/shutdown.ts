import { existsSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../errors.js";
import { listFolder, removeTree } from "../../host/files.js";
import { withPatience } from "../../host/patience.js";
import { stopDaemon } from "../../host/processes.js";
import { pause } from "../../time.js";
import { cloudLayout, type Layout } from "./layout.js";
import { findCgroups, removeCgroups, setFrozen, unmountBelow } from "./leftovers.js";
import { pressPowerButton, shutdownMs } from "./machine.js";
import { hasNamespace, removeLink } from "./network.js";
import { releaseRange } from "./ranges.js";
import { findInit } from "./runc.js";
import { stopServices } from "./services.js";
import { readState, Store } from "./state.js";

/** Takes everything but files off the host. It reads no state, so it works whatever happened before. */
async function removeFromHost(layout: Layout): Promise<void> {
  await stopServices(layout, "all");
  await removeCgroups(`${layout.name}-`);
  // Where no cloud has run there is no link, and `ip` may not be installed.
  if (existsSync(layout.run)) await removeLink("host", layout.name);
  await unmountBelow(layout.run);
  await removeTree(layout.run);
}

/**
 * Records which machines to boot at the next start. It must run before any is stopped, or one that had died by itself
 * would look the same.
 */
async function recordRunning(layout: Layout): Promise<void> {
  const state = readState(layout.folder);
  if (!state) return;
  for (const server of state.servers.filter(({ state }) => state === "running")) {
    server.state = findInit(layout, server.id) ? "starting" : "stopped";
  }
  await new Store(layout.folder, state).save();
}

async function powerOff(layout: Layout): Promise<void> {
  const ids = listFolder(join(layout.run, "machines"));
  setFrozen(findCgroups(`${layout.name}-`), false);
  const workers = () => ids.map((id) => findInit(layout, id)?.pid);
  await withPatience({ workers, idleMs: shutdownMs }, async (givenUp) => {
    while (workers().some(Boolean) && !givenUp.aborted) {
      for (const id of ids) pressPowerButton(layout, id);
      await pause(250);
    }
  });
}

/**
 * Shuts the machines down and ends every process. The next start boots those that were running. A damaged state or a
 * full disk does not prevent this, and is reported through `warn`.
 */
export async function stopCloud(folder: string, warn: (problem: string) => void = () => {}): Promise<void> {
  const layout = cloudLayout(folder);
  await stopDaemon(layout.daemonPidFile);
  if (hasNamespace(layout)) {
    await recordRunning(layout).catch((error) => warn(messageOf(error)));
    await powerOff(layout);
  }
  await removeFromHost(layout);
}

/** Removes the cloud and all that it holds, without waiting for any machine. */
export async function purgeCloud(folder: string): Promise<void> {
  const layout = cloudLayout(folder);
  await stopDaemon(layout.daemonPidFile);
  await removeFromHost(layout);
  await removeTree(layout.folder);
  await releaseRange(layout);
}
