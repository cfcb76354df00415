import { type Machine, Machines } from "../../api/machine.js";
import { finalizer } from "../../api/names.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { type Context, releaseIfOrphaned, waitUntilSaved, whyPartPaused } from "../context.js";
import { transferDeadlineMs } from "../snapshots.js";
import { act } from "./act.js";
import { decide } from "./decide.js";
import { observe, type SeenMachine } from "./observe.js";
import { status } from "./status.js";
import type { MachineStep } from "./steps.js";
import { watches } from "./watches.js";

/** Brings one machine into its cluster, reports its health, and takes it out again when its pool says so. */
export function machineController(context: Context): Reconciler<Machine, SeenMachine, MachineStep> {
  return {
    kind: Machines,
    finalizer,
    deadlineMs: transferDeadlineMs,
    paused: (machine) => whyPartPaused(context.store, machine, machine.spec.role),
    watches: watches(context),
    settled: (machine) => releaseIfOrphaned(context.store, machine) ?? waitUntilSaved(context.store, machine),
    observe: (machine) => observe(context, machine),
    decide,
    act: (step, seen, signal) => act({ ...context, signal }, step, seen),
    status,
    // A machine that has not reported counts as starting, unless it is adopted.
    decisive: ({ spec, status }) => (spec.adopted ? status : (status?.health ?? "starting")),
  };
}
