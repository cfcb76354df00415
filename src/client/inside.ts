import { parse } from "yaml";
import type { Cluster } from "../api/cluster.js";
import { adminKubeconfigSecret } from "../api/names.js";
import { Failure } from "../errors.js";
import { Client } from "../kube/client/client.js";
import { ignore, untilAborted } from "../kube/client/transport.js";
import { Secrets, secretText } from "../kube/objects/kinds.js";
import { proxyFor } from "../outbound/proxy.js";
import { requestAccess } from "./access.js";
import type { Access } from "./token-cache.js";
import { isSimulated } from "./views/cluster.js";

const deadlineMs = 10_000;
/** How many clusters are looked into at a time, when a whole fleet is asked. */
export const clustersAtOnce = 32;

/** Reads something of a cluster itself, with no more rights than the caller has, and within a deadline. */
export async function lookInside<T>(
  manager: Client,
  cluster: Cluster,
  look: (inside: Client, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  if (isSimulated(cluster)) throw new Failure("it is simulated");
  if (!cluster.status?.founded) throw new Failure("its API is not up yet");
  const signal = AbortSignal.timeout(deadlineMs);
  const { server, ca, token } = await untilAborted(signal, accessTo(manager, cluster));
  const inside = new Client({ server, proxy: proxyFor(server), credentials: () => ({ ca, token }) });
  return look(inside, signal).finally(() => inside.close());
}

/** Prefers the administrator's kubeconfig, since an AccessRequest is a write, and a fleet would need thousands. */
async function accessTo(manager: Client, cluster: Cluster): Promise<Omit<Access, "expires">> {
  const secret = await manager.get(Secrets, adminKubeconfigSecret(cluster.metadata)).catch(ignore(403));
  if (!secret) return requestAccess(manager, cluster);
  const { clusters, users } = parse(String(secretText(secret).kubeconfig));
  const { server, "certificate-authority-data": ca } = clusters[0].cluster;
  return { server, ca: atob(ca), token: users[0].user.token };
}
