import type { Cluster } from "../api/cluster.js";
import { messageOf } from "../errors.js";
import { troublesIn } from "../client/troubles.js";
import type { Client } from "../kube/client/client.js";
import { lookInside } from "../client/inside.js";
import { oneLine } from "./progress.js";

const shown = 15;

/** The part of `describe` that is about what runs in the cluster. Pods with the same trouble share a line. */
export async function troubleLines(manager: Client, cluster: Cluster): Promise<string[]> {
  const troubles = await lookInside(manager, cluster, troublesIn).catch(messageOf);
  if (typeof troubles === "string") return [`Workloads: not looked at: ${oneLine(troubles)}`];
  if (troubles.length === 0) return ["Workloads: no trouble seen"];
  const alike = new Map<string, string[]>();
  for (const { about, explanation } of troubles) {
    const sufferers = alike.get(explanation) ?? [];
    alike.set(explanation, sufferers);
    sufferers.push(about);
  }
  const lines = [...alike].map(([explanation, [first, ...others]]) => {
    const more = others.length > 0 ? ` (and ${others.length} more)` : "";
    return `  ${oneLine(`${first}${more} ${explanation}`)}`;
  });
  return [
    "Workloads",
    ...lines.slice(0, shown),
    ...(lines.length > shown ? [`  and ${lines.length - shown} more`] : []),
  ];
}
