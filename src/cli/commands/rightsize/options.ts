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
  const strategyOption = new Option("--strategy <name>", "the rule that turns use into a request");
  const limitsOption = new Option("--limits <policy>", "scale moves limits with their requests");
  const parseWarmUp = (text: string) => (text === "auto" ? text : durationOrZero(text));
  return command
    .optionsGroup("Deciding:")
    .addOption(strategyOption.choices(strategyNames).default(strategy))
    .option("--dead-band <share>", "keep a request that is this close", parseShare, deadBand)
    .option("--warm-up <duration>", `start-up to leave out, or auto (default: ${usualWarmUp})`, parseWarmUp)
    .addOption(limitsOption.choices(limitPolicies).default(limits))
    .option("--allow-hpa", "change a request even if an autoscaler targets its utilisation", allowHpa)
    .optionsGroup("Results:")
    .option("--write", "edit the manifest's files")
    .addOption(outputOption())
    .option("--report <file>", "also write the report as one HTML page, with charts");
}

export function outputOption(): Option {
  return new Option("-o, --output <format>", "the report's format").choices(["table", "json"]).default("table");
}

export function durationOrZero(text: string): number {
  return text === "0" ? 0 : parseDuration(text);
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
