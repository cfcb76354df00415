// Writes saved changes into a restored etcd. Nothing reads it meanwhile, so only each key's last value matters.
import { Failure } from "../../errors.js";
import { base64, inBatches } from "../../kube/client/etcd-entries.js";
import type { Transport } from "../../kube/client/transport.js";
import type { Change, Replayed } from "../changes.js";

/** Holds the ID of the restore whose replay has ended. It is in etcd, so that it is lost whenever the data is. */
const marker = base64("sendan/replay");

/** A snapshot forgets its last revisions if they were compacted deletions. An earlier etcd is much further behind. */
const revisionSlack = 1e6;

interface Outcome {
  header: { revision: string };
  succeeded?: boolean;
}

function transact(etcd: Transport, body: object): Promise<Outcome> {
  return etcd.json({ method: "POST", path: "/v3/kv/txn", body, timeoutMs: 60_000 });
}

function hasEnded(restoreId: string): object[] {
  return [{ key: marker, target: "VALUE", value: base64(restoreId) }];
}

export async function isReplayed(etcd: Transport, restoreId: string): Promise<boolean> {
  return (await transact(etcd, { compare: hasEnded(restoreId) })).succeeded ?? false;
}

export async function replay(
  etcd: Transport,
  { id: restoreId, baseRevision = 0 }: Replayed,
  newestFirst: () => AsyncIterable<Change>,
  compact: () => Promise<void>,
): Promise<void> {
  if (Number((await transact(etcd, {})).header.revision) < baseRevision - revisionSlack)
    throw new Failure("this etcd holds other data than the restore's, so nothing is replayed into it");
  const claim = await transact(etcd, { compare: hasEnded(restoreId), failure: [{ request_put: { key: marker } }] });
  if (claim.succeeded) return;
  // Of two replays, only the one that began last can write, so neither undoes the other's work.
  const compare = [{ key: marker, target: "MOD", mod_revision: claim.header.revision }];
  const write = async (changes: Change[]): Promise<void> => {
    const success = changes.map((one) =>
      one.value === undefined ? { request_delete_range: one } : { request_put: one },
    );
    if (!(await transact(etcd, { compare, success })).succeeded) throw new Failure("another replay has taken over");
  };

  // Old values go before new ones come, so the database needs no more room than it had at some time before.
  for await (const batch of inBatches(lastChanges(newestFirst(), ({ key }) => ({ key })))) await write(batch);
  await compact();
  const puts = lastChanges(newestFirst(), (change) => (change.value === undefined ? undefined : change));
  for await (const batch of inBatches(puts)) await write(batch);
  await write([{ key: marker, value: base64(restoreId) }]);
}

/** What `convert` makes of the last change of each key. */
async function* lastChanges(
  newestFirst: AsyncIterable<Change>,
  convert: (change: Change) => Change | undefined,
): AsyncGenerator<Change> {
  const seen = new Set<string>();
  for await (const change of newestFirst) {
    const converted = !seen.has(change.key) && convert(change);
    seen.add(change.key);
    if (converted) yield converted;
  }
}
