import { randomBytes } from "node:crypto";
import { Backups } from "../../../api/backup.js";
import { restorable } from "../../../api/changes.js";
import { clusterSelector } from "../../../api/names.js";
import { typedName, withCluster } from "../../../client/session.js";
import { Failure, InputError } from "../../../errors.js";
import { timestamp } from "../../../kube/objects/objects.js";
import { shortList } from "../../../words.js";
import { confirmByName } from "../../confirm.js";
import type { WaitOptions } from "../../options.js";
import { untilReady } from "../../wait.js";
import { editAndFollow } from "./change.js";

export function backUp(name: string, options: WaitOptions): Promise<void> {
  return withCluster(name, options, async (cluster, client) => {
    const time = timestamp(Date.now()).replace(/[-:Z]/g, "").replace("T", "-");
    const metadata = {
      name: `${name}-${time}-${randomBytes(2).toString("hex")}`,
      ...clusterSelector(cluster.metadata),
    };
    const backup = await client.create(Backups, { metadata, spec: { cluster: name, reason: "manual" } });
    console.log(`backup/${metadata.name} created`);
    if (options.wait) await untilReady(client, Backups, backup, options.timeout);
  });
}

export function restore(
  name: string,
  options: WaitOptions & { backup?: string; yes?: boolean; skipBackup?: boolean },
): Promise<void> {
  return withCluster(name, options, async (cluster, client) => {
    const ready = restorable(cluster, await client.list(Backups, { namespace: cluster.metadata.namespace }));
    // A backup that was taken just before a restore holds the very state that somebody wanted to be rid of.
    const chosen = ready.find(({ metadata, spec }) =>
      options.backup ? metadata.name === options.backup : spec.reason !== "restore",
    );
    if (ready.length === 0)
      throw new Failure(`${name}: it has no Ready backup. See: sendan describe ${typedName(cluster)}`);
    if (!chosen) {
      const names = ready.map(({ metadata }) => metadata.name);
      const cause = options.backup ? `"${options.backup}" is not a Ready backup of it` : "give --backup";
      throw new InputError(`${name}: ${cause}. Choose from: ${shortList(names, 10)}`);
    }
    const { skipBackup } = options;
    const since = skipBackup ? "is lost" : "is undone. It is backed up first, unless etcd is lost";
    const warning = `This takes ${name} back to ${chosen.status?.takenAt}. What its API has stored since then ${since}.`;
    if (!options.yes) await confirmByName(warning, name);
    const request = { backup: chosen.metadata.name, id: randomBytes(6).toString("hex"), skipBackup };
    const done = `is being restored from ${request.backup}`;
    await editAndFollow(client, cluster, ({ spec }) => ({ ...spec, restore: request }), done, options);
  });
}
