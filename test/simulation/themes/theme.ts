import type { Simulation } from "../simulation.js";

/** A feature that some of the seeded histories use, with what must hold of it. */
export interface Theme {
  /** Readies the manager, and returns what it adds to the Cluster's spec. */
  prepare?(): object | Promise<object>;
  /** What users and faults do, besides what they do in every history. */
  actions: (() => unknown)[];
  /** All the ways in which things are not yet as they must be at the end. */
  unfinished?(): Iterable<string>;
  /** Runs once all is well, before the cluster must come to rest. */
  beforeRest?(): void;
  /** Removes what `prepare` made, once the cluster is gone. */
  cleanUp?(): unknown;
}

export type StartTheme = (sim: Simulation) => Theme;
