// Usage -> advise -> Advice -> Manifests.edit, or a report. Only the read and write functions touch the world.
export { type Advice, advise, type Change, type Recommendation, type ResourceAdvice } from "./advise.js";
export { type Analysis, analyse, type Fit, measureFit, steadyState, type WarmUp } from "./analysis.js";
export { backtest } from "./backtest.js";
export { mostOomRaises } from "./decide.js";
export { formatDiff } from "./manifest/diff.js";
export { applyChanges } from "./manifest/edit.js";
export { describeSkipped } from "./manifest/file.js";
export { valuesToPaste, whyNotEditable } from "./manifest/paste.js";
export { type Manifests, readManifests } from "./manifest/read.js";
export { checkWritable, writeEdits } from "./manifest/write.js";
export { formatBacktest } from "./report/backtest.js";
export { reportHtml } from "./report/html.js";
export { reportJson } from "./report/json.js";
export { type Report, totalFreed } from "./report/report.js";
export { formatTable } from "./report/table.js";
export { defaultSettings, type Settings, type StrategyName } from "./settings.js";
export { findPrometheus, listRules, listWorkloads, readPresentUse } from "./sources/cluster.js";
export { readKubeState } from "./sources/kube-state.js";
export type { Target } from "./sources/owners.js";
export { type History, readPrometheus } from "./sources/prometheus.js";
export { readSamples } from "./sources/samples-file.js";
export { type Strategy, strategies } from "./strategies.js";
export { anyMatches, bothSetsOfNames } from "./subjects.js";
export {
  formatAmount,
  type Measurement,
  MiB,
  type OomKills,
  type Resource,
  resources,
  type Series,
  toAmount,
  type Usage,
} from "./usage.js";
export { type Container, findWorkloads, type Workload } from "./workloads.js";
