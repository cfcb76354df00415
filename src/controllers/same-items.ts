import { sameJson } from "../kube/objects/merge-patch.js";

/** Whether two lists hold the same things. Order is ignored, since clouds do not keep it. */
export function sameItems<T>(one: T[], other: T[]): boolean {
  const holdsAll = (list: T[], items: T[]) => items.every((item) => list.some((own) => sameJson(own, item)));
  return holdsAll(one, other) && holdsAll(other, one);
}
