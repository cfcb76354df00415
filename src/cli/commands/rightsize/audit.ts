import type { Command } from "commander";
import { namespacedName } from "../../../kube/objects/objects.js";
import type { Audit, BlockedPod, NodeAudit, PodUsage } from "../../../rightsize/live/audit.js";
import { formatAmount, type Resource, roundUp } from "../../../rightsize/usage.js";
import { columns } from "../../../table.js";
import { step } from "../../progress.js";
import { addClusterOptions, type ClusterOptions, withCluster } from "./cluster.js";
import { outputOption } from "./options.js";

const mostPodsListed = 5;

export function addAudit(rightsize: Command): void {
  const command = rightsize
    .command("audit")
    .description("find overcommitted nodes, and pods that only unused requests keep from running")
    .addOption(outputOption());
  addClusterOptions(command).action(async (options: ClusterOptions & { output: "table" | "json" }) => {
    const { audit } = await import("../../../rightsize/live/audit.js");
    const { survey } = await import("../../../rightsize/live/survey.js");
    const seen = await withCluster(options, (client) =>
      step("Reading nodes, pods and their use", (detail) => survey(client, options.metrics, detail)),
    );
    const found = audit(seen);
    console.log(
      options.output === "json" ? JSON.stringify({ formatVersion: 1, ...found }, null, 2) : formatAudit(found),
    );
  });
}

export function formatAudit({ nodes, blocked }: Audit): string {
  const rows = nodes.map(({ name, memory, measured, overcommitted }) => [
    name,
    ...[memory.allocatable, memory.requested].map((amount) => show("memory", amount)),
    ...[memory.used, memory.committed].map((amount) => (measured ? show("memory", amount) : "-")),
    overcommitted ? "overcommitted" : measured ? "ok" : "not measured",
  ]);
  const table = columns([["NODE", "ALLOCATABLE", "REQUESTED", "USED", "COMMITTED", "MEMORY"], ...rows]);
  const findings = [...nodes.filter(({ overcommitted }) => overcommitted).map(aboutNode), ...blocked.map(aboutPod)];
  const ending =
    findings.length > 0
      ? "To set these requests from use: sendan rightsize run, or sendan rightsize recommend"
      : "No node is overcommitted, and no pod is kept out by unused requests.";
  return [table, ...findings, [ending]].map((lines) => lines.join("\n")).join("\n\n");
}

function aboutNode({ name, memory, overRequest }: NodeAudit): string[] {
  const lack = memory.committed - memory.allocatable;
  const why =
    lack > 0 ? `its pods use or were promised ${show("memory", lack)} more than it has` : "it reports memory pressure";
  return [`${name} is overcommitted: ${why}.`, ...worstPods("memory", overRequest)];
}

function aboutPod({ namespace, pod, state, node, resource, requested, free, freeByUse, unused }: BlockedPod): string[] {
  const [wants, has, would] = [requested, free, freeByUse].map((amount) => show(resource, amount));
  return [
    `${namespacedName({ namespace, name: pod })} is ${state} only because of unused requests.`,
    `It requests ${wants} of ${resource}. ${node} has ${has} free by requests, and ${would} by use.`,
    ...worstPods(resource, unused),
  ];
}

function worstPods(resource: Resource, usages: readonly PodUsage[]): string[] {
  const rows = usages
    .slice(0, mostPodsListed)
    .map(({ namespace, pod, requested, used }) => [
      `  ${namespacedName({ namespace, name: pod })}`,
      `requests ${show(resource, requested)}`,
      `uses ${show(resource, used)}`,
    ]);
  return [...columns(rows), ...(usages.length > rows.length ? [`  and ${usages.length - rows.length} more`] : [])];
}

function show(resource: Resource, amount: number): string {
  return formatAmount(resource, amount > 0 ? roundUp(resource, amount) : 0);
}
