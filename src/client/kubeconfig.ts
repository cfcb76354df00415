import { join, resolve } from "node:path";
import { stringify } from "yaml";
import type { Cluster } from "../api/cluster.js";
import { adminKubeconfigSecret } from "../api/names.js";
import { Failure } from "../errors.js";
import { homeFolder, packageRoot } from "../host/paths.js";
import type { Client } from "../kube/client/client.js";
import { kubeconfigFor } from "../kube/client/kubeconfig-file.js";
import { hasCode } from "../kube/client/transport.js";
import { currentCondition } from "../kube/objects/conditions.js";
import { Secrets, secretText } from "../kube/objects/kinds.js";
import { requestAccess } from "./access.js";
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

/**
 * The caller's own kubeconfig. It holds no secret: kubectl gets each token by running `sendan token`. All paths in it
 * are absolute, so it works whatever kubectl's folder and PATH.
 */
export async function ownKubeconfig(client: Client, cluster: Cluster, options: ManagerOptions): Promise<string> {
  const { name, namespace = "default" } = cluster.metadata;
  const managerKubeconfig = options.managerKubeconfig ? resolve(options.managerKubeconfig) : "";
  const access = await requestAccess(client, cluster);
  await cacheAccess(name, { namespace, managerKubeconfig }, access);
  const exec = {
    apiVersion: pluginApi,
    command: process.execPath,
    args: [join(packageRoot, "bin/sendan.js"), "token", name, "--namespace", namespace],
    env: [
      { name: "SENDAN_KUBECONFIG", value: managerKubeconfig },
      ...(managerKubeconfig ? [] : [{ name: "SENDAN_HOME", value: homeFolder() }]),
    ],
    // The manager's kubeconfig may have a plug-in of its own, which asks for a password.
    interactiveMode: "IfAvailable",
    installHint: `Node.js has moved, or this is another computer. Run: sendan kubeconfig ${typedName(cluster)}`,
  };
  const { server, ca } = access;
  return stringify(kubeconfigFor({ name: `${name}.${namespace}`, server, ca, user: { exec } }), { lineWidth: 0 });
}
