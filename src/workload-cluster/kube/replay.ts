// Writes saved changes into a restored etcd. Nothing reads it meanwhile, so only each key's last value matters.
import { Failure } from "../../errors.js";
import { inBatches } from "../../kube/client/etcd-entries.js";
import type { Transport } from "../../kube/client/transport.js";
import type { Change, Replayed } from "../changes.js";
import { mark, transact } from "./restore-marks.js";

/** A snapshot forgets its last revisions if they were compacted deletions. An earlier etcd is much further behind. */
const revisionSlack = 1e6;

export async function replay(
  etcd: Transport,
  { id: restoreId, baseRevision = 0 }: Replayed,
  newestFirst: () => AsyncIterable<Change>,
  compact: () => Promise<void>,
): Promise<void> {
  if (Number((await transact(etcd, {})).header.revision) < baseRevision - revisionSlack)
    throw new Failure("this etcd holds other data than the restore's, so nothing is replayed into it");
  const ended = mark("replay", restoreId);
  const { key } = ended;
  const claim = await transact(etcd, { compare: [{ ...ended, target: "VALUE" }], failure: [{ request_put: { key } }] });
  if (claim.succeeded) return;
  // Of two replays, only the one that began last can write, so neither undoes the other's work.
  const compare = [{ key, target: "MOD", mod_revision: claim.header.revision }];
  const write = async (changes: Change[]): Promise<void> => {
    const success = changes.map((one) =>
      one.value === undefined ? { request_delete_range: one } : { request_put: one },
    );
    if (!(await transact(etcd, { compare, success })).succeeded) throw new Failure("another replay has taken over");
  };

  // Old values go before new ones come, so the database needs no more room than it had at some time before.
  for await (const batch of inBatches(lastChanges(newestFirst(), (change) => ({ key: change.key }))))
    await write(batch);
  await compact();
  const puts = lastChanges(newestFirst(), (change) => (change.value === undefined ? undefined : change));
  for await (const batch of inBatches(puts)) await write(batch);
  await write([ended]);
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
