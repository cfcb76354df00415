import type { ManagerOptions } from "./session.js";
import { type Access, cacheAccess, cachedAccess, renewalMs } from "./token-cache.js";

export const pluginApi = "client.authentication.k8s.io/v1";

/** What kubectl expects of a credential plug-in. */
export async function execCredential(cluster: string, options: ManagerOptions): Promise<object> {
  const { token, expires } = (await cachedAccess(cluster, options)) ?? (await renew(cluster, options));
  // A client that runs for long comes back for the next token while this one still works.
  const expirationTimestamp = new Date(Date.parse(expires) - renewalMs / 2).toISOString();
  return { apiVersion: pluginApi, kind: "ExecCredential", status: { token, expirationTimestamp } };
}

async function renew(name: string, options: ManagerOptions): Promise<Access> {
  const [{ withCluster }, { requestAccess }] = await Promise.all([import("./session.js"), import("./access.js")]);
  const access = await withCluster(name, options, (cluster, client) => requestAccess(client, cluster));
  await cacheAccess(name, options, access);
  return access;
}
