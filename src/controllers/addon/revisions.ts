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
 * One that the cluster has already is repaired to its edition or, if that cannot be rendered, wanted just as it is. One that
 * it lacks is left out, and then those that depend on it wait too.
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
  const editionHad = (name: string): string | undefined =>
    cluster.status?.addons?.installed?.find((report) => report.name === name)?.edition;
  const isKept = ({ name, edition, problem, awaits }: Rendered): boolean =>
    !problem && !awaits && edition === editionHad(name);
  const isLacking = (name: string): boolean =>
    objectsIn(name).length === 0 && !selected.some((addon) => addon.name === name && isKept(addon));
  const lacking = early.filter(({ name }) => isLacking(name));
  const postponed = selected.flatMap((addon) => {
    const cause = early.includes(addon)
      ? addon
      : lacking.find(({ name }) => pathBetween(addon.name, name, dependencies));
    return cause?.bootstrapRevision ? { name: addon.name, bootstrapRevision: cause.bootstrapRevision } : [];
  });
  const isLeftOut = (name: string): boolean => postponed.some((one) => one.name === name) && isLacking(name);
  const due = selected.flatMap((addon): Rendered[] => {
    const { name } = addon;
    if (!postponed.some((one) => one.name === name)) return [addon];
    if (isLeftOut(name)) return [];
    const ingressBalancer = addon.ingressBalancer && cluster.status?.addons?.ingressBalancer;
    if (isKept(addon))
      return [{ ...addon, ingressBalancer, dependsOn: addon.dependsOn.filter((it) => !isLeftOut(it)) }];
    const asItIs = { objects: objectsIn(name), edition: editionHad(name), isFrozen: true, ingressBalancer };
    return [{ ...addon, ...asItIs, dependsOn: [], problem: undefined, awaits: undefined }];
  });
  return { due, postponed };
}
