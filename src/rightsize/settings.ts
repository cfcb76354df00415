import type { WarmUp } from "./analysis.js";

export const strategyNames = ["safe", "median", "vpa", "krr"] as const;
export type StrategyName = (typeof strategyNames)[number];

export const limitPolicies = ["keep", "scale"] as const;

export interface Settings {
  strategy: StrategyName;
  /** A request stays while |1 - estimate / request| is no more than this. */
  deadBand: number;
  /** Unless given, `safe` finds the start-up and drops it, and the others, as published, use every sample. */
  warmUp?: WarmUp;
  /** `scale` moves each limit in proportion to its request. */
  limits: (typeof limitPolicies)[number];
  /** Change a request whose utilisation an autoscaler targets, and leave the target as it is. */
  allowHpa: boolean;
  /** The least history that may lower a request. */
  minSpanMs?: number;
  /** The advice is followed, and given again, at least once an hour. */
  hourly?: boolean;
}

export const defaultSettings: Settings = { strategy: "safe", deadBand: 0.05, limits: "keep", allowHpa: false };

export function effectiveWarmUp({ strategy, warmUp }: Settings): WarmUp {
  return warmUp ?? (strategy === "safe" ? "auto" : 0);
}
