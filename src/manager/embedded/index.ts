// How to reach the embedded manager in $SENDAN_HOME. Every command loads this file, so it imports nothing heavy.
import { existsSync } from "node:fs";
import { Failure } from "../../errors.js";
import type { Connection } from "../../kube/client/transport.js";
import { publicUrl } from "./api-access.js";
import { adminConnection } from "./connection.js";
import { diagnose } from "./diagnosis.js";
import { findInstallation, homeAt, requireInstallation } from "./home.js";
import { findService, type ServiceName } from "./services.js";
import { certFile } from "./state.js";

/** The manager's API, as its administrator. */
export function managerConnection(): Connection {
  const { home, state } = requireInstallation();
  if (!existsSync(certFile(state, "admin"))) throw new Failure(`there is no manager in ${home.root}.\nRun: sendan up`);
  return adminConnection(state);
}

/** Where people reach it. */
export function managerUrl(): string {
  return publicUrl(requireInstallation().state);
}

/** Why it does not work, where that is something that `sendan up` would not cure. */
export function managerFault(): string | undefined {
  return diagnose(homeAt());
}

export function cloudFolder(): string {
  return homeAt().cloud;
}

/** The ID of a service's process, while it runs. */
export function servicePid(name: ServiceName): number | undefined {
  return findService(findInstallation() ?? { home: homeAt() }, name)?.pid;
}
