import type { Conditions } from "../../src/kube/objects/conditions.js";
import type { KubeObject } from "../../src/kube/objects/objects.js";

const types = ["Ready", "Reconciling", "Stalled"];

/**
 * The rules that an object's conditions break: `expect(conditionProblems(object)).toEqual([])`. They hold at every
 * moment, also before the controller has seen the newest spec. `status` may be a second controller's part of the status.
 */
export function conditionProblems(
  object: KubeObject & { status?: Conditions },
  status: Conditions | undefined = object.status,
): string[] {
  const { metadata } = object;
  const { conditions = [], observedGeneration } = status ?? {};
  if (conditions.length === 0 && observedGeneration === undefined) return [];
  const holding = conditions.filter((condition) => condition.status === "True");
  const readiness = conditions.find(({ type }) => type === "Ready");
  const rules = {
    "has Ready, Reconciling and Stalled, once each":
      conditions
        .map(({ type }) => type)
        .sort()
        .join() === types.join(),
    "exactly one is true": holding.length === 1,
    "none is Unknown": conditions.every((condition) => condition.status !== "Unknown"),
    "observedGeneration is set, and not ahead": (observedGeneration ?? Number.NaN) <= (metadata.generation ?? 0),
    "each speaks of observedGeneration": conditions.every((one) => one.observedGeneration === observedGeneration),
    "all give one CamelCase reason": conditions.every(
      ({ reason }) => reason === readiness?.reason && /^[A-Z][A-Za-z0-9]*$/.test(reason),
    ),
    "the true one has a message, which Ready repeats": holding.every(
      ({ message }) => message !== "" && message === readiness?.message,
    ),
    "each has a transition time": conditions.every((one) => Date.parse(one.lastTransitionTime) > 0),
  };
  return Object.entries(rules).flatMap(([rule, holds]) => (holds ? [] : [`${metadata.name}: broken rule: ${rule}`]));
}
