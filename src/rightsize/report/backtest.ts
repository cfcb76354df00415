import { columns } from "../../table.js";
import { advisingShare, type StrategyScore } from "../backtest.js";
import { percent } from "./report.js";

export function formatBacktest(scores: readonly StrategyScore[], hourly: boolean): string {
  const rows = scores.map(({ resource, strategy, containers, measured, slack, over }) => [
    resource,
    strategy,
    `${containers.length} of ${measured}`,
    slack === undefined ? "-" : percent(slack),
    over === undefined ? "-" : `${(100 * over).toFixed(2)}%`,
  ]);
  const method = hourly
    ? "Each strategy watched for a day, and then decided again each hour, as continuous sizing does."
    : `Each strategy advised from the first ${percent(advisingShare)} of a container's history, and was scored on the rest.`;
  return [
    ...columns([["RESOURCE", "STRATEGY", "SIZED", "SLACK", "OVER"], ...rows]),
    "",
    method,
    "SLACK is the unused share of the request, and OVER the share of the time above it: means over the containers.",
  ].join("\n");
}
