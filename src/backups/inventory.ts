// What a store holds, as far as that can be told without a key.
import { groupBy } from "../group-by.js";
import { timestamp } from "../kube/objects/objects.js";
import { describeSnapshots, type StoredSnapshot } from "./descriptor.js";
import { ownerOfKey, timeInKey } from "./layout.js";
import type { BackupStore, StoredFile } from "./store.js";

/** One snapshot, or all the files of one kind that a cluster or a manager has. */
export interface Item {
  kind: string;
  /** As `NAMESPACE/NAME`. Only a snapshot's descriptor tells which name an ID has. */
  cluster?: string;
  /** The cluster's, or for a manager its installation's. */
  id?: string;
  newest: string;
  files: number;
  bytes: number;
  key?: string;
  backup?: string;
  reason?: string;
  version?: string;
  problem?: string;
}

export async function inventory(store: BackupStore): Promise<Item[]> {
  const files = await store.list("");
  const snapshots = (await describeSnapshots(store, files)).map(snapshotItem);
  const names = new Map(snapshots.map(({ id, cluster }) => [id, cluster]));
  const owned = files.flatMap((file) => {
    const owner = ownerOfKey(file.key);
    return owner ? { ...file, ...owner } : [];
  });
  const others = [...groupBy(owned, ({ id, kind }) => `${id} ${kind}`).values()].flatMap((group) => {
    const [{ id, kind } = { id: "", kind: "" }] = group;
    return { kind, cluster: names.get(id), id, ...totals(group) };
  });
  const order = ({ cluster = "", id, kind, newest }: Item): string => [cluster, id, kind, newest].join(" ");
  return [...others, ...snapshots].sort((a, b) => order(a).localeCompare(order(b)));
}

function totals(files: StoredFile[]): Pick<Item, "newest" | "files" | "bytes"> {
  const newest = files.reduce((latest, { key, modifiedAt }) => Math.max(latest, timeInKey(key) || modifiedAt), 0);
  return { newest: timestamp(newest), files: files.length, bytes: files.reduce((sum, { bytes }) => sum + bytes, 0) };
}

function snapshotItem({ descriptor, problem, ...file }: StoredSnapshot): Item {
  const { key, bytes } = file;
  const found = { kind: "snapshot", cluster: key.split("/").slice(0, 2).join("/"), ...totals([file]), key };
  if (!descriptor) return { ...found, backup: key.split("/").at(-1), problem };
  const { name, spec, status } = descriptor;
  return {
    ...found,
    id: status.clusterId,
    newest: status.takenAt,
    backup: name,
    reason: spec.reason,
    version: status.version,
    problem: status.bytes === bytes ? undefined : `damaged: it had ${status.bytes} bytes`,
  };
}
