import { type Backup, Backups } from "../api/backup.js";
import type { Store } from "../kube/client/store.js";
import type { Kind, KubeObject } from "../kube/objects/objects.js";

/** A step that changes one object in the manager's API. */
export type Write =
  | { do: "create" | "back-up" | "delete"; kind: Kind; object: KubeObject }
  | { do: "update"; kind: Kind; object: KubeObject; patch: object };

export function write(store: Store, step: Write): Promise<unknown> {
  if (step.do === "update") return store.patch(step.kind, step.object.metadata, step.patch);
  return step.do === "delete" ? store.delete(step.kind, step.object) : store.create(step.kind, step.object);
}

export function backUp(object: Backup, say?: string): Write & { say?: string } {
  return { do: "back-up", kind: Backups, object, say };
}
