import { hostname } from "node:os";
import { type BackupStoreSettings, Providers } from "../../api/provider.js";
import { findTakeover } from "../../backups/takeovers.js";
import type { Context } from "../../controllers/context.js";
import { listRecipients } from "../../controllers/records.js";
import type { Client } from "../../kube/client/client.js";
import { ConfigMaps } from "../../kube/objects/kinds.js";
import { pause } from "../../time.js";
import { type InstallationRecord, installationRef } from "./installation.js";

const askEveryMs = 30_000;

/** A store that is away must not keep the controllers from starting. */
const patienceMs = 5000;

/**
 * Asks the stores, now and until the signal aborts, whether another manager has recovered this fleet. If so, this one
 * fences itself off, as after a move. Resolves once the stores have had their first say, to whether it may go on.
 */
export async function watchForSuccessor(
  client: Client,
  { store, backupStore }: Pick<Context, "store" | "backupStore">,
  { id = "", recoveredAt }: InstallationRecord,
  signal: AbortSignal,
): Promise<boolean> {
  let isReplaced = false;
  const ask = async (settings: BackupStoreSettings): Promise<void> => {
    const since = recoveredAt ? Date.parse(recoveredAt) : 0;
    const found = await findTakeover(backupStore(settings), id, since, listRecipients(store));
    // A manager that was restored in the very place of its successor has replaced it.
    if (!found || (found.server === client.connection.server && found.host === hostname())) return;
    isReplaced = true;
    await client.patch(ConfigMaps, installationRef, { data: { movedTo: found.server, recoveredAt: found.at } });
  };
  // The manager's backups report a store that fails.
  const askAll = (): Promise<unknown> =>
    Promise.allSettled(store.list(Providers).flatMap(({ spec }) => (spec.backups ? ask(spec.backups) : [])));

  const first = askAll();
  void first.then(async () => {
    for (await pause(askEveryMs, signal); !signal.aborted; await pause(askEveryMs, signal)) await askAll();
  });
  const answered = new AbortController();
  await Promise.race([first, pause(patienceMs, answered.signal)]);
  answered.abort();
  return !isReplaced;
}
