import { type ManagerOptions, withManager } from "../../../client/session.js";
import { Client } from "../../../kube/client/client.js";
import { loadKubeconfig } from "../../../kube/client/kubeconfig.js";
import { move } from "../../../manager/transfer/move.js";
import { note, typedPath } from "../../output.js";
import { step } from "../../progress.js";

export async function moveFleet({
  to,
  dryRun,
  ...options
}: ManagerOptions & { to: string; dryRun?: boolean }): Promise<void> {
  const target = new Client(loadKubeconfig({ path: to }).connection);
  const counts = await withManager(options, ({ client }) => move(client, target, step, { dryRun })).finally(() =>
    target.close(),
  );
  for (const [plural, count] of counts) if (count > 0) console.log(`${plural}: ${count}`);
  if (dryRun) return note("Nothing was changed.");
  note(
    "\nThe old manager no longer acts. The new one has every Provider paused. Look at what it knows, then let it act:",
  );
  note(
    `\n  export SENDAN_KUBECONFIG=${typedPath(to)}\n  sendan get providers\n  sendan get clusters -A\n  sendan resume --all`,
  );
}
