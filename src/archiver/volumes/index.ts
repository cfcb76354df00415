import type { Context } from "../../controllers/context.js";
import { volumesDeadlineMs } from "../../domain/volume-backups.js";
import type { AnyReconciler } from "../../kube/controller/reconcile.js";
import { volumePopulator } from "./populator.js";
import { volumePreparer } from "./preparer.js";
import { volumeRestorer } from "./restorer.js";
import { keptVolumeSaver, volumeSaver } from "./saver.js";
import { volumeUpkeep } from "./upkeep.js";

/** All that carries volumes to the store and back. A step may take hours, so it is broken off when `closed` aborts. */
export function volumeJobs(context: Context, closed: AbortSignal): Record<string, AnyReconciler> {
  const untilClosed = (job: AnyReconciler): AnyReconciler => ({
    ...job,
    deadlineMs: volumesDeadlineMs,
    act: (step, seen, signal) => job.act(step, seen, AbortSignal.any([signal, closed])),
  });
  return {
    "volume-saver": untilClosed(volumeSaver(context)),
    "kept-volume-saver": untilClosed(keptVolumeSaver(context)),
    "volume-upkeep": untilClosed(volumeUpkeep(context)),
    "volume-preparer": untilClosed(volumePreparer(context)),
    "volume-restorer": untilClosed(volumeRestorer(context)),
    "volume-populator": untilClosed(volumePopulator(context)),
  };
}
