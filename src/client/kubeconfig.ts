import { existsSync, realpathSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { stringify } from "yaml";
import { type Cluster, clusterId } from "../api/cluster.js";
import { adminKubeconfigSecret } from "../api/names.js";
import { Failure } from "../errors.js";
import { packageRoot } from "../host/paths.js";
import type { Client } from "../kube/client/client.js";
import { kubeconfigFor } from "../kube/client/kubeconfig-file.js";
import { hasCode } from "../kube/client/transport.js";
import { whoAmI } from "../kube/client/who-am-i.js";
import { currentCondition } from "../kube/objects/conditions.js";
import { Secrets, secretText } from "../kube/objects/kinds.js";
import { requestAccess } from "./access.js";
import { currentLogin, type Login, rememberLogin } from "./logins.js";
import { type ManagerOptions, typedName } from "./session.js";
import { pluginApi } from "./token.js";
import { cacheAccess } from "./token-cache.js";

export async function adminKubeconfig(client: Client, cluster: Cluster): Promise<string> {
  const secret = await client.get(Secrets, adminKubeconfigSecret(cluster.metadata)).catch((error) => {
    if (!hasCode(error, 403)) throw error;
    throw new Failure(`--admin is for Sendan's administrators. Run: sendan kubeconfig ${typedName(cluster)}`);
  });
  const text = secret && secretText(secret).kubeconfig;
  if (text) return text;
  const cause = `${cluster.metadata.name} has no kubeconfig yet: ${currentCondition(cluster).message}`;
  throw new Failure(`${cause}\nSee: sendan describe ${typedName(cluster)}`);
}

const program = join(packageRoot, "bin/sendan.js");

/** Whether kubectl would find this Sendan, or a wrapper of it, by name. npx puts it on PATH for one command only. */
export function isInstalled(): boolean {
  const found = (process.env.PATH ?? "")
    .split(delimiter)
    .filter((folder) => folder && !folder.endsWith(join("node_modules", ".bin")))
    .map((folder) => join(folder, "sendan"))
    .find((path) => existsSync(path) && statSync(path).isFile());
  if (!found) return false;
  const target = realpathSync(found);
  return target === realpathSync(program) || !target.endsWith(join("bin", "sendan.js"));
}

/** The caller's own kubeconfig. It holds no secret: kubectl gets each token by running `sendan token`. */
export async function ownKubeconfig(client: Client, cluster: Cluster, options: ManagerOptions): Promise<string> {
  const { name, namespace = "default" } = cluster.metadata;
  const login = currentLogin(options);
  const access = await requestAccess(client, cluster);
  await cacheAccess(name, { namespace, managerKubeconfig: login.SENDAN_KUBECONFIG }, access);
  const args = ["token", name, "--namespace", namespace];
  const exec = {
    apiVersion: pluginApi,
    ...(isInstalled() ? await byName(client, cluster, args, login) : byPaths(cluster, args, login)),
    // The manager's kubeconfig may have a plug-in of its own, which asks for a password.
    interactiveMode: "IfAvailable",
    // For a proxy-url that its holder adds.
    provideClusterInfo: true,
  };
  const { server, ca } = access;
  return stringify(kubeconfigFor({ name: `${name}.${namespace}`, server, ca, user: { exec } }), { lineWidth: 0 });
}

async function byName(client: Client, cluster: Cluster, args: string[], login: Login): Promise<object> {
  const user = login.SENDAN_KUBECONFIG ? (await whoAmI(client)).username : undefined;
  await rememberLogin({ clusterId: clusterId(cluster), user }, login);
  return {
    command: "sendan",
    args: [...args, "--cluster-id", clusterId(cluster), ...(user ? ["--user", user] : [])],
    installHint: "Install Sendan, so that the command sendan is on PATH.",
  };
}

function byPaths(cluster: Cluster, args: string[], login: Login): object {
  return {
    command: process.execPath,
    args: [program, ...args],
    env: Object.entries(login).map(([name, value]) => ({ name, value })),
    installHint: `Node.js has moved, or this is another computer. Run: sendan kubeconfig ${typedName(cluster)}`,
  };
}
