// Ways to break a controller on purpose. Each takes its `decide` and what it has seen, and decides in its place.
import { merged } from "./api.js";

/** As a simulation's `tamper`. */
export const breaking = (controller: string, broken) => (name: string, reconciler) =>
  name === controller ? { ...reconciler, decide: (seen) => broken(reconciler.decide, seen) } : reconciler;

export const without = (name: string) => (decide, seen) => {
  const decision = decide(seen);
  return { ...decision, steps: decision.steps.filter((step) => step.do !== name) };
};

export const altering = (name: string, change: object) => (decide, seen) => {
  const decision = decide(seen);
  return { ...decision, steps: decision.steps.map((step) => (step.do === name ? { ...step, ...change } : step)) };
};

/** Applies a merge patch to what the controller has seen. */
export const misreading = (patch: object) => (decide, seen) => decide(merged(seen, patch));
