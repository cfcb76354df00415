// A pause holds changes. It must not cost a cluster its certificates, nor keep a former member in it.
import { type Role, roles } from "../../api/names.js";
import { stalled } from "../../domain/reasons/index.js";
import { parseDuration } from "../../time.js";
import type { SeenCluster } from "./observe.js";
import type { Need } from "./steps.js";

/** A pause may put a renewal off until this long before the certificates end. */
const lastCallMs = parseDuration("30d");

/** For each set of certificates: when its renewal can wait no longer. */
function deadlines({ certificates }: SeenCluster): { role: Role; at: number }[] {
  return certificates.map(({ role, expireAt, lifetime }) => ({
    role,
    at: expireAt - Math.min(parseDuration(lifetime) / 3, lastCallMs),
  }));
}

/** The roles whose machines are replaced although the cluster is paused. */
export function pauseLiftedFor(seen: SeenCluster): Role[] | undefined {
  if (!seen.cluster.spec.paused) return undefined;
  const overdue = deadlines(seen).filter(({ at }) => at <= seen.now);
  const lifted = roles.filter(
    (role) =>
      overdue.some((one) => one.role === role) || (role === "control-plane" && seen.controlPlane.mayServeFormerMember),
  );
  return lifted.length > 0 ? lifted : undefined;
}

/** A Provider's pause is never lifted, since a manager that was just restored may know nothing of newer machines. */
export function longPause(seen: SeenCluster): Need {
  if (!seen.paused) return {};
  const times = deadlines(seen).map(({ at }) => at);
  const dueAt = Math.min(...times.filter((at) => at > seen.now));
  if (!seen.provider?.spec.paused || times.every((at) => at > seen.now)) return { dueAt };
  return {
    dueAt,
    blocker: stalled("CertificatesExpiring", `its certificates must be renewed now, but ${seen.paused}`),
  };
}
