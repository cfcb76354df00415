// Right-sizing against a running cluster. Everything here needs only a kubeconfig.
export { type Audit, audit, type BlockedPod, type NodeAudit, type PodUsage } from "./audit.js";
export type { RunControl, RunPlan } from "./plan.js";
export { type RunResult, runRightsizing } from "./run.js";
export { survey } from "./survey.js";
