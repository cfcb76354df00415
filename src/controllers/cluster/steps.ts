import type { Backup } from "../../api/backup.js";
import type { Cluster } from "../../api/cluster.js";
import type { Condition } from "../../kube/objects/conditions.js";
import type { Write } from "../writes.js";

export type ClusterStep = { say?: string } & (
  | Write
  | { do: "pin-release" | "begin-upgrade" | "begin-restore"; status: Cluster["status"] }
  | { do: "issue-authorities" }
  | { do: "issue-kubeconfig"; stamp: string; lifetimeMs: number }
  | { do: "back-up"; name: string; reason: Backup["spec"]["reason"] }
  | { do: "verify-backup"; backup: Backup }
  | { do: "remove-node"; name: string }
);

/** What one concern of a Cluster needs now. */
export interface Need {
  steps?: ClusterStep[];
  /** Why the cluster is not Ready, if this concern is why. */
  blocker?: Condition;
  /** When time alone will next give it something to do. */
  dueAt?: number;
}
