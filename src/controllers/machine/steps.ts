import type { Decision } from "../../kube/controller/reconcile.js";
import type { Condition } from "../../kube/objects/conditions.js";
import type { EtcdMember, WorkloadPod } from "../../workload-cluster/workload-cluster.js";
import type { Removal } from "../removal.js";

type Plain =
  | "reserve-address"
  | "record-address"
  | "create-server"
  | "allow-join"
  | "sign-certificates"
  | "revoke-join"
  | "record-join"
  | "admit-node"
  | "send-snapshot"
  | "enter-load-balancer"
  | "drain-load-balancer"
  | "leave-load-balancer"
  | "cordon"
  | "record-waiting"
  | "record-detaching"
  | "stop-daemons"
  | "record-stopping"
  | "remove-node";

export type MachineStep = { say?: string } & (
  | { do: Plain }
  | { do: "evict"; pods: WorkloadPod[]; healing: boolean }
  | { do: "stop-pods"; pods: WorkloadPod[] }
  | { do: "record-last-round"; upTo: string }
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
