import { type Clock, elapsed, wallClock } from "../../time.js";
import { type Kind, type KubeObject, keyOf, type Ref } from "../objects/objects.js";

/** A merge patch of the status, for the object with this UID. */
export interface StatusPatch {
  metadata: { uid?: string };
  status: object;
}

type Send = (kind: Kind, ref: Ref, patch: StatusPatch) => Promise<KubeObject>;

/**
 * Several controllers report on one Cluster, each under fields of its own, and the same news often moves them all.
 * Patches that are made at one moment, or while another is on its way, go as one: a write costs the API server the
 * whole object, and twice that if it meets another.
 */
export class StatusWrites {
  readonly #last = new Map<string, { patch: StatusPatch; sent: boolean; reply: Promise<KubeObject> }>();

  constructor(
    readonly send: Send,
    readonly clock: Clock = wallClock,
  ) {}

  write(kind: Kind, ref: Ref, { metadata, status }: StatusPatch): Promise<KubeObject> {
    const key = `${kind.plural} ${keyOf(ref)} ${metadata.uid}`;
    const before = this.#last.get(key);
    if (before && !before.sent && Object.keys(status).every((field) => !(field in before.patch.status))) {
      Object.assign(before.patch.status, status);
      return before.reply;
    }

    const patch = { metadata, status: { ...status } };
    const turn = before ? before.reply.catch(() => {}) : elapsed(this.clock, 0);
    const reply = turn
      .then(() => {
        write.sent = true;
        return this.send(kind, ref, patch);
      })
      .finally(() => this.#last.get(key) === write && this.#last.delete(key));
    const write = { patch, sent: false, reply };
    this.#last.set(key, write);
    return reply;
  }
}
