// Tells a manager that was taken for lost to stop. It reads its own stores, and the recovery may have read only a replica.
import { Providers } from "../../api/provider.js";
import type { BackupStore } from "../../backups/index.js";
import { managerBackupsPrefix } from "../../backups/layout.js";
import { type Takeover, writeTakeover } from "../../backups/takeovers.js";
import { recipientsIn, recipientsRef } from "../../domain/recovery.js";
import { Failure, messageOf } from "../../errors.js";
import { Secrets } from "../../kube/objects/kinds.js";
import { openWithOwnSecret, type StoredFleet, storesIn } from "./stored-fleet.js";

/** Resolves to a warning unless the word is in a store that the old manager is known to read. */
export async function leaveWord(
  given: BackupStore,
  { installation, objects }: StoredFleet,
  takeover: Takeover,
): Promise<string | undefined> {
  const recipients = recipientsIn(objects.get(Secrets, recipientsRef));
  const write = (store: BackupStore) => writeTakeover(store, installation, takeover, recipients);
  // The given credentials may reach its own store where those in the backup have expired.
  await Promise.allSettled([write(given)]);
  const attempts = storesIn(objects.list(Providers)).map(async (settings) => {
    const own = openWithOwnSecret(settings, objects);
    if ((await own.list(managerBackupsPrefix(installation))).length === 0)
      throw new Failure(`${settings.directory ?? settings.s3?.bucket} has none of its backups here`);
    await write(own);
  });
  const causes = (await Promise.allSettled(attempts)).flatMap((one) =>
    one.status === "rejected" ? messageOf(one.reason) : [],
  );
  if (causes.length < attempts.length) return undefined;
  return `make sure that the old manager stays off, since its own store may have no word of this: ${causes.join("; ")}`;
}
