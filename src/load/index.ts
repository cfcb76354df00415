export type { Header, LoadPlan, LoadSettings, LoadSource } from "./plan.js";
export { formatLatency, formatLoadReport, type LoadReport, type SkipCause, type TimelinePoint } from "./report.js";
export { checkLoad, type LoadProgress, type RunOptions, runLoad } from "./run.js";
