import { type Command, InvalidArgumentError, Option } from "commander";
import { defaultSettings, limitPolicies, type Settings, strategyNames } from "../../../rightsize/settings.js";
import { parseDuration } from "../../../time.js";

/** What commander makes of the options that `addSizingOptions` adds. */
export interface SizingOptions extends Settings {
  write?: boolean;
  output: "table" | "json";
  report?: string;
}

/** Adds the options that every command which decides on requests shares. */
export function addSizingOptions(command: Command, usualWarmUp = "auto for safe, else none"): Command {
  const { strategy, deadBand, limits, allowHpa } = defaultSettings;
  const deciding = [
    new Option("--strategy <name>", "the rule that turns use into a request").choices(strategyNames).default(strategy),
    new Option("--dead-band <share>", "keep a request that is this close").argParser(parseShare).default(deadBand),
    new Option("--warm-up <duration>", `start-up to leave out, or auto (default: ${usualWarmUp})`).argParser((text) =>
      text === "auto" ? text : text === "0" ? 0 : parseDuration(text),
    ),
    new Option("--limits <policy>", "scale moves limits with their requests").choices(limitPolicies).default(limits),
    new Option("--allow-hpa", "change a request even if an autoscaler targets its utilisation").default(allowHpa),
  ];
  const results = [
    new Option("--write", "edit the manifest's files"),
    new Option("-o, --output <format>", "the report's format").choices(["table", "json"]).default("table"),
    new Option("--report <file>", "also write the report as one HTML page, with charts"),
  ];
  for (const option of deciding) command.addOption(option.helpGroup("Deciding:"));
  for (const option of results) command.addOption(option.helpGroup("Results:"));
  return command;
}

export function sizingSettings({ strategy, deadBand, warmUp, limits, allowHpa }: SizingOptions): Settings {
  return { strategy, deadBand, warmUp, limits, allowHpa };
}

export function parseShare(text: string): number {
  const [, digits, percent] = /^(\d*\.?\d+)(%?)$/.exec(text) ?? [];
  const share = Number(digits) / (percent ? 100 : 1);
  if (share < 1) return share;
  throw new InvalidArgumentError("Write a share below 1, such as 0.05 or 5%.");
}
