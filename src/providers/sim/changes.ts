// The changes of a simulated etcd. Each field of its content is one key, and a revision passes when someone looks.
import { createHash } from "node:crypto";
import type { Change, EtcdPosition } from "../../workload-cluster/changes.js";
import { ledVia } from "./etcd.js";
import type { Scene } from "./scene.js";
import type { ChangeLog, Database } from "./state.js";

function currentLog(database: Database): ChangeLog {
  database.log ??= { etcdId: String(database.members[0]?.id), revision: 0, fields: {} };
  const { log, content } = database;
  if (log.isCurrent) return log;
  const revision = log.revision + 1;
  for (const [field, value] of Object.entries(content)) {
    const digest = createHash("sha1").update(JSON.stringify(value)).digest("base64");
    if (log.fields[field]?.digest === digest) continue;
    log.fields[field] = { digest, revision };
    log.revision = revision;
  }
  log.isCurrent = true;
  return log;
}

export const changeCalls = {
  position(scene: Scene, via: string): EtcdPosition {
    const { etcdId, revision } = currentLog(ledVia(scene, via));
    return { etcdId, revision };
  },

  changesAfter(scene: Scene, via: string, after: number): EtcdPosition & { changes: Change[] } {
    const database = ledVia(scene, via);
    const { etcdId, revision, fields } = currentLog(database);
    const changes = Object.entries(database.content)
      .filter(([field]) => (fields[field]?.revision ?? 0) > after)
      .map(([field, value]) => ({ key: btoa(field), value: Buffer.from(JSON.stringify(value)).toString("base64") }));
    return { etcdId, revision, changes };
  },

  replay(scene: Scene, via: string, restoreId: string, changes: Change[]): void {
    const database = ledVia(scene, via);
    if (database.replayed === restoreId) return;
    for (const { key, value = "" } of changes)
      Object.assign(database.content, { [atob(key)]: JSON.parse(Buffer.from(value, "base64").toString()) });
    database.replayed = restoreId;
  },

  isReplayed(scene: Scene, via: string, restoreId: string): boolean {
    return ledVia(scene, via).replayed === restoreId;
  },
};
