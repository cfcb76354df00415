import { homeFolder, packageRoot } from "../../../host/paths.js";
import { down } from "../../../manager/embedded/down.js";
import type { UpOptions } from "../../../manager/embedded/prepare.js";
import { up } from "../../../manager/embedded/up.js";
import { counted, shortList } from "../../../words.js";
import { confirmByName } from "../../confirm.js";
import { note, typedPath } from "../../output.js";
import { step } from "../../progress.js";
import { noteRecoveryKey } from "../../recovery-key.js";

export async function start(options: UpOptions): Promise<void> {
  const { server, home, egress, proxy, unit, paused, newRecoveryKey } = await up(options, step);
  note(`\nThe manager is ready at ${server}, with its state in ${home}.`);
  noteRecoveryKey(newRecoveryKey);
  note(unit ? `After a reboot, ${unit} starts it again.` : "After a reboot, run sendan up again.");
  if (proxy) note(`It calls out through the proxy ${proxy}. To end that, run: HTTPS_PROXY= HTTP_PROXY= sendan up`);
  if (egress) note("Machines can reach the networks that this host can.");
  else note("Machines cannot reach the internet. To let pods pull images from it, run: sendan up --egress");
  const example = typedPath(`${packageRoot}/examples/cluster.yaml`);
  if (paused) note("The Provider local is paused. To let it act again:\n\n  sendan resume --all");
  else note(`Now make a cluster:\n\n  sendan apply -f ${example} --wait`);
}

export async function stop({ purge, yes }: { purge?: boolean; yes?: boolean }): Promise<void> {
  const confirm = purge && !yes && process.stdin.isTTY ? confirmPurge : undefined;
  const problems: string[] = [];
  const found = await down({ purge, confirm, warn: (problem) => problems.push(problem) }, step);
  if (!found) note(`There is no manager in ${homeFolder()}.`);
  else if (problems.length > 0) note(`\nAll has stopped. Put this right before sendan up:\n${problems.join("\n")}`);
  else if (!purge) note("\nNothing is lost. To start it all again:\n\n  sendan up");
}

function confirmPurge(clusters: string[] | undefined): Promise<void> {
  const held = clusters
    ? `It has ${counted(clusters.length, "cluster")}${clusters.length > 0 ? `: ${shortList(clusters, 10)}` : ""}.`
    : "Its manager does not answer, so its clusters cannot be listed.";
  const warning = `This destroys every cluster, volume, backup and key in ${homeFolder()}, for good.\n${held}`;
  return confirmByName(warning, "purge", '"purge"');
}
