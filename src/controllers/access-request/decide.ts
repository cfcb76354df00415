import { isDeepStrictEqual } from "node:util";
import { type AccessRequest, roleFor, type Visitor } from "../../api/access-request.js";
import type { Cluster } from "../../api/cluster.js";
import { guardrailsAddon, memberAccount } from "../../api/guardrails.js";
import type { MemberRole, Tenant } from "../../api/tenant.js";
import { stalled, waiting } from "../../domain/reasons/index.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { type Condition, ready } from "../../kube/objects/conditions.js";
import { createdAt, isDeleting, namespacedName } from "../../kube/objects/objects.js";

export interface SeenRequest {
  now: number;
  request: AccessRequest;
  tenant?: Tenant;
  cluster?: Cluster;
}

export type RequestStep = { say?: string } & (
  | { do: "issue-token"; cluster: Cluster; role: MemberRole }
  | { do: "record-visitor"; account: string; visitor: Visitor }
  | { do: "expire" }
);

/** How long an unanswered request is kept. Its client has stopped waiting by then. */
const patienceMs = 60_000;

export const unguarded: Condition = waiting(
  "Unguarded",
  `waiting for the Addon ${guardrailsAddon} to be in force in it`,
  1000,
);

export function decide({ now, request, tenant, cluster }: SeenRequest): Decision<RequestStep> {
  const { metadata, spec, status } = request;
  const answer = status?.answer;
  const leftMs = (answer ? Date.parse(answer.expires) : createdAt(request) + patienceMs) - now;
  if (leftMs <= 0) return take({ do: "expire" });
  if (answer) return rest(ready(`issued, until ${answer.expires}`, leftMs));

  const role = roleFor(tenant, request);
  if (!role) {
    const cause = `${spec.username} is no member of the Tenant ${metadata.namespace}${tenant ? "" : ", or the cluster hosts others"}`;
    return rest(stalled("NotAMember", `${cause}. Ask an administrator to add you`, leftMs));
  }
  if (!cluster || isDeleting(cluster)) {
    return rest(stalled("NoCluster", `the Cluster "${spec.cluster}" does not exist, or is being deleted`, leftMs));
  }
  const guardrails = cluster.status?.addons?.installed?.find(({ name }) => name === guardrailsAddon);
  if (!guardrails?.ready) return rest(unguarded);
  const say = `issued ${spec.username} a token for ${spec.cluster}, as ${role}`;
  const issue: RequestStep = { do: "issue-token", cluster, role, say };

  // A watch or an exec outlives its token, so the person is recorded before they get one. Their sessions can then be
  // ended.
  const named = (group: string): boolean => Boolean(tenant?.spec.members.some(({ name }) => name === group));
  const visitor = { username: spec.username, groups: spec.groups?.filter(named) ?? [], role };
  const account = namespacedName(memberAccount(spec.username, role));
  const isKnown = spec.administrator || isDeepStrictEqual(cluster.status?.members?.visitors?.[account], visitor);
  return isKnown ? take(issue) : take<RequestStep>({ do: "record-visitor", account, visitor }, issue);
}
