import { InputError } from "../../errors.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { parseDuration } from "../../time.js";
import { chooseFrom } from "../../words.js";
import { defaultSettings, limitPolicies, type Settings, strategyNames } from "../settings.js";

/** The annotation by which a workload opts in, and the label of its record. */
export const rightsizeKey = "sendan.dev/rightsize";

export interface OptIn {
  mode: "recommend" | "auto";
  /** How long it is watched before its advice counts. */
  afterMs: number;
  settings: Settings;
}

export function hasOptedIn({ metadata }: KubeObject): boolean {
  return (metadata.annotations?.[rightsizeKey] ?? "off") !== "off";
}

export function readOptIn({ metadata: { annotations = {} } }: KubeObject): OptIn {
  const choice = <T extends string>(suffix: string, choices: readonly T[], otherwise?: T): T => {
    const given = annotations[rightsizeKey + suffix] ?? otherwise;
    const chosen = choices.find((each) => each === given);
    if (chosen) return chosen;
    throw new InputError(`${rightsizeKey}${suffix} cannot be ${JSON.stringify(given)}. ${chooseFrom(choices)}`);
  };
  const afterMs = parseDuration(annotations[`${rightsizeKey}-after`] ?? "1d");
  if (afterMs < parseDuration("30s") || afterMs > parseDuration("7d"))
    throw new InputError(`${rightsizeKey}-after must be from 30s to 7d.`);
  return {
    mode: choice("", ["recommend", "auto"] as const),
    afterMs,
    settings: {
      ...defaultSettings,
      strategy: choice("-strategy", strategyNames, defaultSettings.strategy),
      limits: choice("-limits", limitPolicies, defaultSettings.limits),
      allowHpa: choice("-allow-hpa", ["true", "false"] as const, "false") === "true",
    },
  };
}

/** The guards name the command's flags as the way out. Here those are annotations. */
export function inAnnotations(advice: string): string {
  return advice
    .replace("Pass --limits scale", `Set ${rightsizeKey}-limits to scale`)
    .replace("Pass --allow-hpa", `Set ${rightsizeKey}-allow-hpa to true`);
}
