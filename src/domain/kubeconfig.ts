import { createHash } from "node:crypto";
import type { Cluster } from "../api/cluster.js";
import { adminKubeconfigSecret } from "../api/names.js";
import type { ClusterKeys } from "../bootstrap/keys.js";
import { renewalTime } from "../bootstrap/pki.js";
import { type Secret, secretText } from "../kube/objects/kinds.js";
import { parseDuration } from "../time.js";
import type { ControlPlaneState } from "./control-plane/state.js";
import { named } from "./parts.js";

export interface KubeconfigRenewal {
  /** It changes with whatever makes the kubeconfig useless before it expires. */
  stamp: string;
  lifetimeMs: number;
  dueAt: number;
}

/** The API server gives no token for under ten minutes. */
function tokenLifetime(certificateLifetime: string): number {
  return Math.min(Math.max(parseDuration(certificateLifetime), parseDuration("10m")), parseDuration("30d"));
}

/** When the administrator's kubeconfig must be issued. Everyone else asks for a token with an AccessRequest. */
export function kubeconfigRenewal(
  cluster: Cluster,
  keys: ClusterKeys,
  { servedRestores }: ControlPlaneState,
  secrets: Secret[],
): KubeconfigRenewal {
  const secret = named(secrets, { metadata: adminKubeconfigSecret(cluster.metadata) });
  const stored = secret ? secretText(secret) : {};
  const lifetimeMs = tokenLifetime(cluster.spec.certificateLifetime);
  // A restore may go back to before a token's account was made, so tokens are issued again by the new API servers.
  const stamp = createHash("sha256")
    .update([keys.authorities.cluster.cert, ...servedRestores].join())
    .digest("hex");
  const dueAt = stored.stamp === stamp && renewalTime(Date.parse(stored.expires ?? ""), lifetimeMs);
  return { stamp, lifetimeMs, dueAt: dueAt || 0 };
}
