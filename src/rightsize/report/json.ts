import type { ResourceAdvice } from "../advise.js";
import { type Report, totalFreed } from "./report.js";

/** The report as it is printed with `-o json`. docs/rightsize.md describes each key. */
export function reportJson(report: Report): Record<string, unknown> {
  const withoutSamples = (unit: string, advice?: ResourceAdvice) => advice && { ...advice, unit, series: undefined };
  return {
    formatVersion: 1,
    settings: report.settings,
    recommendations: report.recommendations.map(({ memory, cpu, ...names }) => ({
      ...names,
      memory: withoutSamples("bytes", memory),
      cpu: withoutSamples("millicores", cpu),
    })),
    freed: totalFreed(report),
    atThisMoment: report.atThisMoment,
    load: report.load,
    outcome: report.outcome,
    diff: report.diff || undefined,
  };
}
