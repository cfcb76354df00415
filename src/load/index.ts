export type { LoadPlan, LoadSettings } from "./plan.js";
export { formatLatency, formatLoadReport, type LoadReport } from "./report.js";
export { checkLoad, type LoadProgress, runLoad } from "./run.js";
