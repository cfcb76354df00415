import { readFile } from "node:fs/promises";
import { InputError, messageOf } from "../../../errors.js";
import { backUpManager, restoreManager } from "../../../manager/embedded/backup.js";
import { note } from "../../output.js";
import { step } from "../../progress.js";
import { noteRecoveryKey } from "../../recovery-key.js";

interface Options {
  passphraseFile?: string;
  force?: boolean;
}

export async function backup(file: string, options: Options): Promise<void> {
  const passphrase = await passphraseFrom(options);
  const bytes = await step("Backing up the manager", () => backUpManager({ file, passphrase, force: options.force }));
  note(`Wrote ${Math.ceil(bytes / 1024)} KiB to ${file}. Keep it, and its passphrase, away from this host.`);
}

export async function restore(file: string, options: Options): Promise<void> {
  const passphrase = await passphraseFrom(options);
  const { takenAt, oldState, lockedOut, leftOut, problems, newRecoveryKey } = await restoreManager(
    { file, passphrase, force: options.force },
    step,
  );
  note(`\nThe manager is as it was at ${takenAt}.`);
  if (oldState) note(`The state that it replaced is in ${oldState}.`);
  for (const problem of problems) note(`Warning: ${problem}`);
  noteRecoveryKey(newRecoveryKey);
  if (lockedOut) {
    note("It cannot know who has left since, so every Tenant is paused and its earlier kubeconfigs no longer work.");
    note("Check each Tenant's members before you resume, and hand out new ones with: sendan person kubeconfig NAME");
  }
  if (leftOut.length > 0) {
    note("These role bindings name people, and were left out. Make again those that should still hold:");
    for (const grant of leftOut) note(`  ${grant}`);
  }
  note("Every Provider is paused. Clusters made after the backup are left running, but are no longer looked after.");
  note(
    "Look at what it knows, then let it act:\n\n  sendan get providers\n  sendan get machines -A\n  sendan resume --all",
  );
}

async function passphraseFrom({ passphraseFile }: Options): Promise<string> {
  const text = passphraseFile
    ? await readFile(passphraseFile, "utf8").catch((error) => {
        throw new InputError(`cannot read the passphrase from ${passphraseFile}: ${messageOf(error)}`);
      })
    : process.env.SENDAN_PASSPHRASE;
  // Editors add line ends and byte order marks, and trim() takes both off.
  const passphrase = text?.trim();
  if (passphrase) return passphrase;
  if (passphraseFile) throw new InputError(`${passphraseFile} is empty. Write the passphrase in it.`);
  throw new InputError("a manager's backup is encrypted. Give --passphrase-file FILE, or set SENDAN_PASSPHRASE.");
}
