import type { Container, ResourceRequirements } from "kubernetes-types/core/v1.js";
import { containersOf, restartsToResize } from "../../kube/objects/containers.js";
import type { Pod } from "../../kube/objects/kinds.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import type { Field } from "../admission.js";
import type { Change } from "../advise.js";
import { valueAt } from "../manifest/fields.js";
import { type Resource, toAmount } from "../usage.js";
import { findWorkloads, type Workload } from "../workloads.js";

/** One request or limit of one container. Without a value, the container has none. */
export interface Amount {
  container: string;
  field: Field;
  resource: Resource;
  value?: string;
}

/** A pod's containers as they are asked for, or as they run. */
export type Sized = Pick<Container, "name" | "resources">;

/** By the containers' names: a running pod may have others among them, which a webhook added. */
export function amountsFromChanges(workload: Workload, changes: readonly Change[]): Amount[] {
  return changes
    .filter(({ object }) => object === workload.object)
    .map(({ object, path, value }) => ({
      container: String(valueAt(object, [...path.slice(0, -3), "name"])),
      field: path.at(-2) as Field,
      resource: path.at(-1) as Resource,
      value: String(value),
    }));
}

/** The values that the containers have now for the same amounts. */
export function presentValues(containers: readonly Sized[], amounts: readonly Amount[]): Amount[] {
  return amounts.map((amount) => {
    const { resources } = containers.find(({ name }) => name === amount.container) ?? {};
    return { ...amount, value: resources?.[amount.field]?.[amount.resource] };
  });
}

export function hasAmounts(containers: readonly Sized[], amounts: readonly Amount[]): boolean {
  const parsed = (each: readonly Amount[]) => each.map(({ resource, value }) => value && toAmount(resource, value));
  const present = parsed(presentValues(containers, amounts));
  return parsed(amounts).every((value, index) => value === present[index]);
}

/** Why not to make a resize that the API server would accept. `mustReverse` says that no rollout could undo it. */
export function whyNotInPlace(
  pods: readonly Pod[],
  amounts: readonly Amount[],
  mustReverse: boolean,
): string | undefined {
  for (const container of pods.flatMap(containersOf)) {
    for (const { field, resource, value } of amounts.filter((amount) => amount.container === container.name)) {
      const present = container.resources?.[field]?.[resource];
      if (restartsToResize(container, resource)) return `its resizePolicy restarts ${container.name}`;
      if (!mustReverse) continue;
      if (present === undefined) return "a request that is added in place cannot be taken away again";
      if (field === "limits" && resource === "memory" && toAmount(resource, value ?? 0) > toAmount(resource, present))
        return "a memory limit that is raised in place cannot always be lowered again";
    }
  }
  return undefined;
}

/** The containers of a pod, or of a workload's template, and where each is. */
export function containersIn(object: KubeObject): (Sized & { pointer: string })[] {
  return (findWorkloads([object])[0]?.containers ?? []).map(({ name, path }) => ({
    name,
    pointer: `/${path.join("/")}`,
    resources: valueAt(object, [...path, "resources"]) as ResourceRequirements | undefined,
  }));
}

/** A JSON patch, which custom kinds take too. It fails if the containers have been reordered since they were read. */
export function resourcesPatch(object: KubeObject, amounts: readonly Amount[]): object[] {
  return containersIn(object).flatMap(({ name, pointer, resources }) => {
    if (!amounts.some(({ container }) => container === name)) return [];
    return [
      { op: "test", path: `${pointer}/name`, value: name },
      { op: "add", path: `${pointer}/resources`, value: withAmounts({ name, resources }, amounts) },
    ];
  });
}

export function withAmounts({ name, resources = {} }: Sized, amounts: readonly Amount[]): ResourceRequirements {
  const result = structuredClone(resources ?? {});
  for (const { field, resource, value } of amounts.filter(({ container }) => container === name)) {
    if (value === undefined) delete result[field]?.[resource];
    else result[field] = { ...result[field], [resource]: value };
  }
  return result;
}
