// A pause holds changes. It must not cost a cluster its certificates, nor keep a former member in it.
import { mayServeFormerMember } from "../../api/cluster.js";
import { type Role, roles } from "../../api/names.js";
import { stalled } from "../../kube/objects/conditions.js";
import { parseDuration } from "../../time.js";
import { certificateExpiryOf } from "../../domain/pool/machine-state.js";
import type { SeenCluster } from "./observe.js";
import type { Need } from "./steps.js";

/** A pause may put a renewal off until this long before the certificates end. */
const lastCallMs = parseDuration("30d");

/** For each machine, and for a hosted control plane: when its replacement can wait no longer. */
function deadlines({ cluster, machines }: SeenCluster): { role: Role; at: number }[] {
  const lastCall = (expiry: number, lifetime: string): number =>
    expiry - Math.min(parseDuration(lifetime) / 3, lastCallMs);
  const all = machines.map((machine) => ({
    role: machine.spec.role,
    at: lastCall(certificateExpiryOf(machine), machine.spec.template.certificateLifetime),
  }));
  const hosted = cluster.status?.hosted?.certificatesExpire;
  if (hosted) all.push({ role: "control-plane", at: lastCall(Date.parse(hosted), cluster.spec.certificateLifetime) });
  return all;
}

/** The roles whose machines are replaced although the cluster is paused. */
export function pauseLiftedFor(seen: SeenCluster): Role[] | undefined {
  if (!seen.cluster.spec.paused) return undefined;
  const overdue = deadlines(seen).filter(({ at }) => at <= seen.now);
  const { hosted, members } = seen.cluster.status ?? {};
  const endsSessions = hosted
    ? hosted.sessionsEndedAt !== members?.sessionsEndedAt
    : seen.machines.some((machine) => mayServeFormerMember(seen.cluster, machine));
  const lifted = roles.filter(
    (role) => overdue.some((one) => one.role === role) || (role === "control-plane" && endsSessions),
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
