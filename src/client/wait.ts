import { Clusters } from "../api/cluster.js";
import { Failure, messageOf } from "../errors.js";
import type { Client } from "../kube/client/client.js";
import { hasCode } from "../kube/client/transport.js";
import { currentCondition } from "../kube/objects/conditions.js";
import type { Kind } from "../kube/objects/objects.js";
import { formatDuration, pause } from "../time.js";
import { typedName } from "./session.js";
import type { Reported } from "./views/status.js";

/** A stall that the change itself cures takes a pass or two of several controllers to clear. */
const stallGraceMs = 8000;
const pollMs = 200;

interface Wait<T> {
  timeoutMs: number;
  /** `current` is undefined once the object is gone. */
  isDone(current: T | undefined): boolean;
  /** Is told what the object is waiting for. */
  progress(message: string): void;
}

/**
 * Waits until an object is done. Fails if it stalls, is paused or runs out of time. It polls rather than watches, so it
 * carries on through a restart of the manager.
 */
export async function follow<T extends Reported>(
  client: Client,
  kind: Kind<T>,
  object: T,
  { timeoutMs, isDone, progress }: Wait<T>,
): Promise<T | undefined> {
  const { name, uid } = object.metadata;
  const look = kind.kind === Clusters.kind ? "describe" : `get ${kind.kind.toLowerCase()}`;
  const failure = (cause: string): Failure => new Failure(`${name} ${cause}\nSee: sendan ${look} ${typedName(object)}`);

  const deadline = Date.now() + timeoutMs;
  let movedAt = Date.now();
  for (; ; await pause(pollMs)) {
    const answer = await client.get(kind, object.metadata).then(
      (found) => ({ current: found?.metadata.uid === uid ? found : undefined }),
      (error: unknown) => ({ error }),
    );
    let doing: string;
    if ("error" in answer) {
      if (hasCode(answer.error, 401, 403)) throw answer.error;
      doing = `waiting for the manager: ${messageOf(answer.error)}`;
      movedAt = Date.now();
    } else {
      if (isDone(answer.current)) return answer.current;
      if (!answer.current) throw new Failure(`${name} was deleted while this command waited for it.`);
      const { state, reason, message } = currentCondition(answer.current);
      if (state !== "stalled" && reason !== "Paused") movedAt = Date.now();
      if (Date.now() - movedAt > stallGraceMs)
        throw failure(`is ${state === "stalled" ? state : "paused"}: ${message}`);
      doing = message;
    }
    progress(doing);
    if (Date.now() >= deadline) throw failure(`is not done after ${formatDuration(timeoutMs)}: ${doing}`);
  }
}
