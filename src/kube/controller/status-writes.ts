import { batcher } from "../../concurrency.js";
import { type Clock, elapsed } from "../../time.js";
import { type Kind, type KubeObject, namespacedName, type Ref } from "../objects/objects.js";

/** A merge patch of the status, for the object with this UID. */
export interface StatusPatch {
  metadata: { uid?: string };
  status: object;
}

export type WriteStatus = (kind: Kind, ref: Ref, patch: StatusPatch) => Promise<KubeObject>;

type Write = { kind: Kind; ref: Ref } & StatusPatch;

/**
 * Several controllers report on one Cluster, each under fields of its own, and the same news often moves them all.
 * Patches that are made at one moment, or while another is on its way, go as one: a write costs the API server the
 * whole object, and twice that if it meets another.
 */
export function mergeStatusWrites(send: WriteStatus, clock: Clock): WriteStatus {
  const sendAsOne = (writes: Write[]): Promise<KubeObject> => {
    const [{ kind, ref, metadata }] = writes as [Write];
    return send(kind, ref, { metadata, status: Object.assign({}, ...writes.map(({ status }) => status)) });
  };
  // Two patches of one field must not be merged, so the later one does not fit in the batch.
  const size = ({ status }: Write, batch: Write[]): number =>
    Number(batch.some((other) => Object.keys(status).some((field) => field in other.status)));
  const add = batcher(sendAsOne, { capacity: 0, size, gather: () => elapsed(clock, 0) });
  return async (kind, ref, patch) =>
    (await add({ kind, ref, ...patch }, `${kind.plural} ${namespacedName(ref)} ${patch.metadata.uid}`)).result;
}
