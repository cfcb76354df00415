import { managerName } from "../../bootstrap/keys.js";
import { issue, type KeyPair, renewalTime } from "../../bootstrap/pki.js";
import type { Credentials } from "../../kube/client/transport.js";
import type { ClusterAccess } from "../workload-cluster.js";

/** The manager's own client certificate for a cluster's API or etcd. It lives in memory only, and is renewed early. */
export function managerIdentity(access: ClusterAccess, of: "cluster" | "etcd"): () => Promise<Credentials> {
  const lifetimeMs = access.certificateLifetimeMs;
  let held: { credentials: Promise<KeyPair & { ca: string }>; renewAt: number } | undefined;
  const mint = async (): Promise<KeyPair & { ca: string }> => {
    const authority = (await access.authorities())[of];
    const subject = { commonName: managerName, organization: "system:masters" };
    return { ...(await issue(authority, { ...subject, usages: ["client"], lifetimeMs })), ca: authority.cert };
  };
  return () => {
    if (!held || Date.now() >= held.renewAt) {
      held = { credentials: mint(), renewAt: renewalTime(Date.now() + lifetimeMs, lifetimeMs) };
      held.credentials.catch(() => {
        held = undefined;
      });
    }
    return held.credentials;
  };
}
