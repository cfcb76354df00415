import { randomBytes } from "node:crypto";
import { Backups } from "../../../api/backup.js";
import { clusterSelector } from "../../../api/names.js";
import { withCluster } from "../../../client/session.js";
import { volumeProblem } from "../../../domain/volume-backups.js";
import { Failure } from "../../../errors.js";
import { timestamp } from "../../../kube/objects/objects.js";
import type { WaitOptions } from "../../options.js";
import { note } from "../../output.js";
import { untilReady } from "../../wait.js";

export function backUp(name: string, options: WaitOptions): Promise<void> {
  return withCluster(name, options, async (cluster, client) => {
    const time = timestamp(Date.now()).replace(/[-:Z]/g, "").replace("T", "-");
    const metadata = {
      name: `${name}-${time}-${randomBytes(2).toString("hex")}`,
      ...clusterSelector(cluster.metadata),
    };
    const backup = await client.create(Backups, { metadata, spec: { cluster: name, reason: "manual" } });
    console.log(`backup/${metadata.name} created`);
    if (!options.wait)
      return note("It is not stored yet. Before you change anything, see that it is Ready: sendan get backups");
    const problem = volumeProblem(await untilReady(client, Backups, backup, options.timeout));
    if (problem) throw new Failure(`${metadata.name} holds the cluster's objects, but ${problem}`);
  });
}
