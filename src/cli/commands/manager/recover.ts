import { Backups } from "../../../api/backup.js";
import { Clusters } from "../../../api/cluster.js";
import { DeletedClusters } from "../../../api/deleted-cluster.js";
import { Machines } from "../../../api/machine.js";
import { clusterSelector } from "../../../api/names.js";
import { type ManagerOptions, typedName, withManager } from "../../../client/session.js";
import { InputError } from "../../../errors.js";
import { isDeleting, type Kind, namespacedName, timestamp } from "../../../kube/objects/objects.js";
import { recover, recoverCluster, rehearse } from "../../../manager/transfer/recover.js";
import {
  ensureRecoveryKey,
  fetchRecipients,
  readRecoveryKey,
  replaceRecoveryKey,
} from "../../../manager/transfer/recovery-key.js";
import type { StoredFleet } from "../../../manager/transfer/stored-fleet.js";
import { columns } from "../../../table.js";
import { parseMoment } from "../../moment.js";
import { note, oneLine } from "../../output.js";
import { step } from "../../progress.js";
import { noteRecoveryKey } from "../../recovery-key.js";
import { type StoreOptions, storeAt } from "../store/location.js";

interface Options extends ManagerOptions, StoreOptions {
  recoveryKey: string;
  installation?: string;
  cluster?: string;
  at?: string;
  dryRun?: boolean;
}

export async function recoverManager(location: string, options: Options): Promise<void> {
  const { installation, cluster: name } = options;
  const until = options.at === undefined ? undefined : parseMoment(options.at, Date.now());
  const source = { store: storeAt(location, options), until, ...(await readRecoveryKey(options.recoveryKey)) };
  if (options.dryRun) {
    show(await step("Reading the store", () => rehearse(source, installation)));
    return note("Nothing was changed.");
  }
  if (name) {
    return withManager(options, async ({ client, namespace }) => {
      const typed = typedName({ metadata: { namespace, name } });
      const what = await step(`Recovering ${name}`, () => recoverCluster(source, client, { namespace, name }));
      if (what === "keys") return note(`${name} has its keys again.`);
      note(
        `\nIt is paused. Look at it, then let it be healed:\n\n  sendan describe ${typed}\n  sendan resume ${typed}`,
      );
    });
  }
  const fleet = await withManager(options, ({ client }) => recover(source, client, step, installation));
  show(fleet);
  if (fleet.isStale) note("Every Tenant is paused, since later changes are lost. Check its members before you resume.");
  note("People need new kubeconfigs. Every Provider is paused. Look at what it knows, then let it act:");
  note("\n  sendan get providers\n  sendan get clusters -A\n  sendan resume --all");
}

function show({ installation, takenAt, objects, warnings }: StoredFleet): void {
  note(`\nThis is the manager ${installation}, from its backup of ${timestamp(takenAt)}.`);
  const living = objects.list(Clusters).map((cluster) => {
    const count = (kind: Kind): string => String(objects.list(kind, clusterSelector(cluster.metadata)).length);
    const { metadata, spec } = cluster;
    return [
      namespacedName(metadata),
      spec.provider,
      count(Machines),
      count(Backups),
      isDeleting(cluster) ? "deleting" : "living",
    ];
  });
  const deleted = objects.list(DeletedClusters).map(({ spec: { object, backups, keepUntil } }) => {
    const state = `deleted, and kept until ${keepUntil}`;
    return [namespacedName(object.metadata), object.spec.provider, "0", String(backups.length), state];
  });
  const rows = [...living, ...deleted];
  if (rows.length > 0)
    console.log(columns([["CLUSTER", "PROVIDER", "MACHINES", "BACKUPS", "STATE"], ...rows]).join("\n"));
  for (const warning of warnings) note(`Warning: ${oneLine(warning)}`);
}

/** Leaves the manager's recovery key in the file, or says why it is not there. */
export function useRecoveryKey(file: string, options: ManagerOptions & { replace?: boolean }): Promise<void> {
  return withManager(options, async ({ client }) => {
    if (options.replace) {
      await replaceRecoveryKey(client, file);
      noteRecoveryKey(file);
      return note("Keep the key before it for two weeks, since only that opens the backups so far.");
    }
    if (await ensureRecoveryKey(client, file)) return noteRecoveryKey(file);
    const given = await readRecoveryKey(file).catch((error) => {
      throw new InputError(`${error.message}\nThe manager has a key already. To make another, add --replace.`);
    });
    const present = await fetchRecipients(client);
    if (given.recipients.some((one) => present.includes(one))) return note(`${file} opens this manager's backups.`);
    throw new InputError(`${file} is not this manager's recovery key. To make it so, add --replace.`);
  });
}
