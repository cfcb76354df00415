import { stringify } from "yaml";
import type { Advice } from "../advise.js";
import { formatAmount, resources } from "../usage.js";
import { findWorkloads } from "../workloads.js";
import type { Manifests } from "./read.js";

/** Why these files hold no requests that can be edited, if that is so. */
export function whyNotEditable({ objects, skipped }: Manifests): string | undefined {
  if (findWorkloads(objects).length > 0) return undefined;
  return `The manifest holds no workload, such as a Deployment${skipped.length > 0 ? ", but for what was skipped" : ""}.`;
}

/** The advice as the `resources` blocks that nearly every chart takes in its values. */
export function valuesToPaste({ recommendations }: Advice): string {
  const blocks = recommendations.flatMap((recommendation) => {
    const requests = resources.flatMap((resource) => {
      const amount = recommendation[resource]?.recommended;
      return amount ? [[resource, formatAmount(resource, amount)]] : [];
    });
    if (requests.length === 0) return [];
    const values = stringify({ resources: { requests: Object.fromEntries(requests) } });
    return `# ${recommendation.workload}/${recommendation.container}\n${values}`;
  });
  return blocks.join("\n");
}
