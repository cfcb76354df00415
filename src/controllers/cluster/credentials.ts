import { createHash } from "node:crypto";
import { adminKubeconfigSecret } from "../../api/names.js";
import { authorityLifetime } from "../../bootstrap/keys.js";
import { renewalTime } from "../../bootstrap/pki.js";
import { waiting } from "../../kube/objects/conditions.js";
import { secretText } from "../../kube/objects/kinds.js";
import { parseDuration } from "../../time.js";
import { authorityExpiry } from "../vault.js";
import type { SeenCluster } from "./observe.js";
import type { Need } from "./steps.js";

export function authorities({ cluster, keys, now }: SeenCluster): Need {
  if (!keys) return { steps: [{ do: "issue-authorities", say: "made its certificate authorities and keys" }] };
  const dueAt = renewalTime(authorityExpiry(keys), authorityLifetime(cluster.spec.certificateLifetime));
  return now < dueAt ? { dueAt } : { steps: [{ do: "issue-authorities", say: "renewed its certificate authorities" }] };
}

/** The API server gives no token for under ten minutes. */
function tokenLifetime(certificateLifetime: string): number {
  return Math.min(Math.max(parseDuration(certificateLifetime), parseDuration("10m")), parseDuration("30d"));
}

/** The administrator's. Everyone else asks for a token with an AccessRequest. */
export function kubeconfig({ cluster, keys, secrets, machines, inside, now }: SeenCluster): Need {
  if (!keys) return {};
  const { name } = adminKubeconfigSecret(cluster.metadata);
  const secret = secrets.find(({ metadata }) => metadata.name === name);
  const stored = secret ? secretText(secret) : {};
  const lifetimeMs = tokenLifetime(cluster.spec.certificateLifetime);
  // A restore may go back to before a token's account was made, so tokens are issued again by the new API servers.
  const restores = new Set(
    machines.flatMap(({ spec }) => (spec.role === "control-plane" ? `${spec.template.restore}` : [])),
  );
  if (cluster.status?.hosted?.restore) restores.add(cluster.status.hosted.restore);
  const stamp = createHash("sha256")
    .update([keys.authorities.cluster.cert, ...[...restores].sort()].join())
    .digest("hex");

  const dueAt = renewalTime(Date.parse(stored.expires ?? ""), lifetimeMs);
  if (stored.stamp === stamp && now < dueAt) return { dueAt };
  if (!inside) return { blocker: waiting("NoKubeconfig", "waiting for the cluster's API") };
  return { steps: [{ do: "issue-kubeconfig", stamp, lifetimeMs }] };
}
