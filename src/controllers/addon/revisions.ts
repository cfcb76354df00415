// An Addon that needs a revision of machines' configuration waits for it, and holds up nothing else meanwhile.
import type { Cluster } from "../../api/cluster.js";
import { runningRevision } from "../../api/revisions.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { pathBetween } from "./conflicts.js";
import { owningAddon } from "./marks.js";
import type { Rendered } from "./render.js";

export interface Postponed {
  name: string;
  bootstrapRevision: number;
}

/**
 * One that the cluster has already is wanted just as it is. One that it lacks is left out, and then those that depend on
 * it wait too.
 */
export function forRevision(
  selected: Rendered[],
  installed: KubeObject[],
  cluster: Cluster,
): { due: Rendered[]; postponed: Postponed[] } {
  const early = selected.filter(({ bootstrapRevision = 1 }) => bootstrapRevision > runningRevision(cluster));
  if (early.length === 0) return { due: selected, postponed: [] };

  const objectsIn = (name: string): KubeObject[] => installed.filter((live) => owningAddon(live) === name);
  const dependencies = (name: string): string[] => selected.find((addon) => addon.name === name)?.dependsOn ?? [];
  const lacking = early.filter(({ name }) => objectsIn(name).length === 0);
  const postponed = selected.flatMap((addon) => {
    const cause = early.includes(addon)
      ? addon
      : lacking.find(({ name }) => pathBetween(addon.name, name, dependencies));
    return cause?.bootstrapRevision ? { name: addon.name, bootstrapRevision: cause.bootstrapRevision } : [];
  });
  const due = selected.flatMap((addon): Rendered[] => {
    const { name } = addon;
    if (!postponed.some((one) => one.name === name)) return [addon];
    const objects = objectsIn(name);
    const { edition } = cluster.status?.addons?.installed?.find((report) => report.name === name) ?? {};
    const ingressBalancer = addon.ingressBalancer && cluster.status?.addons?.ingressBalancer;
    const asItIs = { objects, edition, ingressBalancer, dependsOn: [], problem: undefined, awaits: undefined };
    return objects.length > 0 ? [{ ...addon, ...asItIs }] : [];
  });
  return { due, postponed };
}
