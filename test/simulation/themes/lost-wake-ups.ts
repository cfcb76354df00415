import type { StartTheme } from "./theme.js";

/** Turns the resync on, and with it the loss of wake-ups. In all other histories, a missing watch shows. */
export const lostWakeUps: StartTheme = (sim) => {
  sim.resyncMs = 45_000;
  return { actions: [] };
};
