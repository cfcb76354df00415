import type { Machine } from "../../api/machine.js";
import type { Decision } from "../../kube/controller/reconcile.js";
import type { Condition } from "../../kube/objects/conditions.js";
import type { EtcdMember, WorkloadPod } from "../../workload-cluster/workload-cluster.js";
import type { Removal } from "../removal.js";

type Plain =
  | "reserve-address"
  | "create-server"
  | "allow-join"
  | "sign-certificates"
  | "revoke-join"
  | "admit-node"
  | "send-snapshot"
  | "cordon"
  | "stop-daemons"
  | "remove-node";

/** `null` removes a field. */
type StatusPatch = NonNullable<Machine["status"]> | { balancer: null };

export type MachineStep = { say?: string } & (
  | { do: Plain }
  | { do: "evict"; pods: WorkloadPod[]; healing: boolean }
  | { do: "stop-pods"; pods: WorkloadPod[] }
  | { do: `record-${string}` | `${"enter" | "drain" | "leave"}-load-balancer`; status: StatusPatch }
  | { do: "start-server"; serverId: string }
  | { do: "power-off"; serverId: string; force: boolean }
  | { do: "add-learner" | "keep-revoked"; via: string }
  | { do: "permit-etcd"; otherwise: Condition }
  | { do: "promote-learner" | "remove-member"; via: string; member: EtcdMember }
  | { do: "move-leader"; from: EtcdMember; to: EtcdMember }
  | Removal
);

/** A stage returns nothing once it is complete, so that the next stage can run. */
export type Next = Decision<MachineStep> | undefined;
