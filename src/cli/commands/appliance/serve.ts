import { Failure } from "../../../errors.js";
import { daemonLog } from "../../../host/logger.js";
import { missingPackages } from "../../../host/packages.js";
import { requireRoot } from "../../../host/root.js";
import {
  type ApplianceSettings,
  appliancePackages,
  startAppliance,
  stopAppliance,
} from "../../../manager/runtime/appliance.js";
import { note } from "../../output.js";

export async function serve(settings: ApplianceSettings): Promise<void> {
  requireRoot("run an appliance");
  const missing = await missingPackages(appliancePackages);
  if (missing.length > 0) throw new Failure(`an appliance needs more programs. Run: apt install ${missing.join(" ")}`);
  const secret = await startAppliance(settings, daemonLog());
  note(`Serving at ${settings.url}. Give the manager its credentials with:\n`);
  note(`  kubectl create secret generic NAME --namespace sendan-system --from-file ${secret}`);
  await new Promise(() => {});
}

export async function stop({ folder }: { folder: string }): Promise<void> {
  requireRoot("stop an appliance");
  await stopAppliance(folder);
}
