import type { Command } from "commander";
import { homeFolder } from "../../host/paths.js";
import { counted } from "../../words.js";
import { confirmByName } from "../confirm.js";
import { note, step } from "../progress.js";

export function register(program: Command): void {
  program
    .command("down")
    .description("stop the manager and every local machine")
    .option("--purge", "also delete every cluster, volume, backup and key (built images stay)")
    .option("-y, --yes", "do not ask before a purge")
    .action(async ({ purge, yes }: { purge?: boolean; yes?: boolean }) => {
      const { down } = await import("../../manager/embedded/down.js");
      const confirm = purge && !yes && process.stdin.isTTY ? confirmPurge : undefined;
      const problems: string[] = [];
      const found = await down({ purge, confirm, warn: (problem) => problems.push(problem) }, step);
      if (!found) note(`There is no manager in ${homeFolder()}.`);
      else if (problems.length > 0) note(`\nAll has stopped. Put this right before sendan up:\n${problems.join("\n")}`);
      else if (!purge) note("\nNothing is lost. To start it all again:\n\n  sendan up");
    });
}

function confirmPurge(clusters: string[] | undefined): Promise<void> {
  const names = clusters?.slice(0, 10).join(", ") + ((clusters?.length ?? 0) > 10 ? " and more" : "");
  const held = clusters
    ? `It has ${counted(clusters.length, "cluster")}${clusters.length > 0 ? `: ${names}` : ""}.`
    : "Its manager does not answer, so its clusters cannot be listed.";
  const warning = `This destroys every cluster, volume, backup and key in ${homeFolder()}, for good.\n${held}`;
  return confirmByName(warning, "purge", '"purge"');
}
