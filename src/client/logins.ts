// A cluster's kubeconfig names no file. Each computer remembers here how its holder reaches the manager.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { messageOf } from "../errors.js";
import { readIfPresent, writeAtomically } from "../host/files.js";
import { configFolder, homeFolder } from "../host/paths.js";
import { parseJson } from "../json.js";
import type { ManagerOptions } from "./session.js";

/** Whom a kubeconfig was printed for. One without a user is that of the manager's own host. */
export interface Holder {
  clusterId: string;
  user?: string;
}

/** The variables that lead `sendan` to a manager. */
export interface Login {
  SENDAN_KUBECONFIG: string;
  SENDAN_HOME?: string;
}

const formatVersion = 1;

export function currentLogin({ managerKubeconfig }: ManagerOptions): Login {
  if (managerKubeconfig) return { SENDAN_KUBECONFIG: resolve(managerKubeconfig) };
  return { SENDAN_KUBECONFIG: "", SENDAN_HOME: homeFolder() };
}

function fileFor({ clusterId, user = "" }: Holder): string {
  const digest = createHash("sha256").update(JSON.stringify([clusterId, user]));
  return join(configFolder(), "logins", `${digest.digest("hex").slice(0, 32)}.json`);
}

/** Nothing if the file or folder that it names has gone. */
export function rememberedLogin(holder: Holder): Login | undefined {
  const stored = parseJson(readIfPresent(fileFor(holder)) ?? "") as
    | { formatVersion?: number; login?: Login }
    | undefined;
  const login = stored?.formatVersion === formatVersion ? stored.login : undefined;
  return existsSync(login?.SENDAN_KUBECONFIG || login?.SENDAN_HOME || "") ? login : undefined;
}

export async function rememberLogin(holder: Holder, login: Login): Promise<void> {
  await writeAtomically(fileFor(holder), JSON.stringify({ formatVersion, login }), { mode: 0o600 }).catch((error) =>
    console.error(`cannot remember the manager, so kubectl needs SENDAN_KUBECONFIG set: ${messageOf(error)}`),
  );
}
