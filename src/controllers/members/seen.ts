import type { AccessRequest } from "../../api/access-request.js";
import type { Cluster } from "../../api/cluster.js";
import type { Tenant } from "../../api/tenant.js";
import type { ControlPlaneState } from "../../domain/control-plane/state.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import type { Grant, Inventory } from "../../workload-cluster/members.js";
import type { Ledger } from "../token-ledger.js";

export interface SeenMembers {
  cluster: Cluster;
  controlPlane: Pick<ControlPlaneState, "apiServers" | "etcdMembers" | "mayServeFormerMember">;
  paused: boolean;
  tenant?: Tenant;
  requests: AccessRequest[];
  inventory: Inventory;
  /** The token ledger as it should be, if it is not. */
  ledger?: Ledger;
}

export type MembersStep = { say?: string } & (
  | { do: "revoke" | "withdraw" | "confine"; object: KubeObject }
  | { do: "grant"; grants: Grant[] }
  | { do: "end-sessions"; accounts: string[] }
  | { do: "record-tokens"; ledger: Ledger }
  | { do: "note-plain-secrets" | "check-guardrails" }
  | { do: "forget-history"; via: string }
);
