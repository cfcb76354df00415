import { renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { readIfPresent, writeAtomically } from "../../host/files.js";

const name = "10-sendan.conflist";

/** The CNI configuration, as the runtime sees it. Having one is what makes the Node Ready. */
export function readCniFile(cniFolder: string): string | undefined {
  return readIfPresent(join(cniFolder, name));
}

/**
 * The file lives under /run, and the runtime's folder only links to it. A reboot therefore takes it away along with the
 * kernel's rules, and no pod starts unfiltered.
 */
export async function writeCniFile(cniFolder: string, runFolder: string, config: string): Promise<void> {
  const [path, link] = [join(runFolder, name), join(cniFolder, name)];
  await writeAtomically(path, config);
  // The link is made anew each time, since the runtime watches only its own folder.
  rmSync(`${link}.new`, { force: true });
  symlinkSync(path, `${link}.new`);
  renameSync(`${link}.new`, link);
}
