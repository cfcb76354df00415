import { type Command, Option } from "commander";
import { parseDuration } from "../../../time.js";
import { wholeNumber, withManagerOptions } from "../../options.js";

const rollouts = () => import("./rollouts.js");

export function register(program: Command): void {
  const fleet = program.command("fleet").description("upgrade many clusters, or report on them");
  const timeout = new Option("--timeout <duration>", "how long --wait waits").argParser(parseDuration);
  const waitable = (command: Command): Command =>
    withManagerOptions(command)
      .option("--wait", "show progress until it ends or halts")
      .addOption(timeout.default(parseDuration("7d"), "7d"));

  waitable(fleet.command("upgrade"))
    .description("start a Rollout: a canary, then waves")
    .option("--to <version>", "the Kubernetes version")
    .option("--image <image>", "the machine image")
    .option("--revision", "the newest revision of machines' configuration")
    .addOption(new Option("--addon <name>", "an Addon's present edition").conflicts(["to", "image", "revision"]))
    .option(
      "-l, --selector <selector>",
      "which clusters, such as env=test (default: all, or all of the tenant given by -n)",
    )
    .option("--canary <clusters>", "how many go first (default: 1)", wholeNumber)
    .option("--canary-selector <selector>", "which may go first (default: the smallest)")
    .option("--waves <percentages>", "how much is done after each wave (default: 10,50)", (text) =>
      text.split(",").map((one) => wholeNumber(one.trim().replace(/%$/, ""))),
    )
    .option("--max-at-once <clusters>", "the most that are upgraded at a time (default: 20)", wholeNumber)
    .option("--soak <duration>", "how long each wave is watched (default: 10m)")
    .option("--failure-budget <clusters>", "how many may fail before it halts (default: 0)", wholeNumber)
    .option("--cluster-timeout <duration>", "how long a cluster may be not Ready (default: 2h)")
    .option("--name <name>", "the Rollout's name (default: from its target)")
    .option("--dry-run", "show each cluster's wave and steps, and change nothing")
    .action(async (options) => (await rollouts()).upgradeFleet(options));

  withManagerOptions(fleet.command("report"))
    .description("count clusters, machines, containers and memory, by tenant and in all")
    .option("-l, --selector <labels>", "only clusters with these labels of their own")
    .addOption(new Option("-o, --output <format>", "instead of tables").choices(["json", "csv"]))
    .action(async (options) => (await import("./report.js")).printReport(options));

  const about = (name: string, description: string): Command =>
    fleet.command(name).description(description).argument("[rollout]", "needed only if several are under way");
  waitable(about("status", "show a Rollout by wave")).action(async (name, options) =>
    (await rollouts()).showRollout(name, options),
  );
  withManagerOptions(about("pause", "begin no further cluster")).action(async (name, options) =>
    (await rollouts()).steerRollout(name, options, "paused", { paused: true }),
  );
  waitable(about("resume", "carry on after a pause or a halt"))
    .option("--failure-budget <clusters>", "allow this many failures in all", wholeNumber)
    .action(async (name, options) =>
      (await rollouts()).steerRollout(name, options, "resumed", {
        paused: false,
        failureBudget: options.failureBudget,
      }),
    );
  withManagerOptions(about("abort", "end a Rollout, and leave each cluster as it is")).action(async (name, options) =>
    (await rollouts()).steerRollout(name, options, "aborted", { aborted: true }),
  );
}
