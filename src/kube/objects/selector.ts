import type { LabelSelector, LabelSelectorRequirement } from "kubernetes-types/meta/v1.js";
import type { Labels } from "./objects.js";

/** Whether labels meet a Kubernetes label selector. An empty selector takes everything. */
export function selects({ matchLabels = {}, matchExpressions = [] }: LabelSelector, labels: Labels = {}): boolean {
  const valueAt = (key: string): string | undefined => (Object.hasOwn(labels, key) ? labels[key] : undefined);
  return (
    Object.entries(matchLabels).every(([key, value]) => valueAt(key) === value) &&
    matchExpressions.every((requirement) => meets(valueAt(requirement.key), requirement))
  );
}

function meets(value: string | undefined, { operator, values = [] }: LabelSelectorRequirement): boolean {
  const listed = value !== undefined && values.includes(value);
  if (operator === "In") return listed;
  if (operator === "NotIn") return !listed;
  if (operator === "Exists") return value !== undefined;
  return operator === "DoesNotExist" && value === undefined;
}
