import { type Cluster, Clusters } from "../api/cluster.js";
import { Failure, messageOf } from "../errors.js";
import type { Client } from "../kube/client/client.js";
import { hasCode } from "../kube/client/transport.js";
import { type Conditions, currentCondition } from "../kube/objects/conditions.js";
import type { Kind, KubeObject } from "../kube/objects/objects.js";
import { formatDuration, pause } from "../time.js";
import { ownTenants } from "./membership.js";
import { note, step } from "../cli/progress.js";
import { typedName } from "./session.js";

type Reported = KubeObject & { status?: Conditions };

/** A stall that the change itself cures takes a pass or two of several controllers to clear. */
const stallGraceMs = 8000;
const pollMs = 200;

interface Wait<T> {
  title: string;
  timeoutMs: number;
  isDone(current: T | undefined): boolean;
}

export function untilReady<T extends Reported>(
  client: Client,
  kind: Kind<T>,
  object: T,
  timeoutMs: number,
): Promise<T> {
  const title = `Waiting for ${kind.kind} ${object.metadata.name} to be ready`;
  const isDone = (current?: T): boolean => current !== undefined && currentCondition(current).state === "ready";
  return follow(client, kind, object, { title, timeoutMs, isDone }) as Promise<T>;
}

export async function untilGone(client: Client, kind: Kind, object: KubeObject, timeoutMs: number): Promise<void> {
  const title = `Removing ${kind.kind} ${object.metadata.name}`;
  await follow(client, kind, object, { title, timeoutMs, isDone: (current) => current === undefined });
}

/** Shows the object's condition as it changes. It asks afresh each time, so a manager that restarts costs nothing. */
export function follow<T extends Reported>(
  client: Client,
  kind: Kind<T>,
  object: T,
  { title, timeoutMs, isDone }: Wait<T>,
): Promise<T | undefined> {
  const { name, uid } = object.metadata;
  const look = kind.kind === Clusters.kind ? "describe" : `get ${kind.kind.toLowerCase()}`;
  const failure = (cause: string): Failure => new Failure(`${name} ${cause}\nSee: sendan ${look} ${typedName(object)}`);
  return step(title, async (detail) => {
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
      detail(doing);
      if (Date.now() >= deadline) throw failure(`is not done after ${formatDuration(timeoutMs)}: ${doing}`);
    }
  });
}

/** Waits for a cluster, then says where it is and what to type next. */
export async function untilServing(client: Client, cluster: Cluster, timeoutMs: number): Promise<void> {
  const settled = await untilReady(client, Clusters, cluster, timeoutMs);
  const { metadata, status } = settled;
  const { reason, message } = currentCondition(settled);
  if (reason === "Asleep") return console.log(`${metadata.name} is ${message}`);
  const { api, ingress } = status?.endpoints ?? {};
  console.log(`${metadata.name} is ready, at ${status?.version}`);
  if (api) console.log(`  API      ${api.address}  ${api.hostname ?? ""}`.trimEnd());
  if (ingress) console.log(`  ingress  ${ingress.address}  ${ingress.hostname ?? ""}`.trimEnd());
  const file = `${metadata.name}.kubeconfig`;
  const [flag, list] = (await ownTenants(client)).includes(metadata.namespace ?? "")
    ? ["", "pods"]
    : [" --admin", "nodes"];
  note(`\nNext: sendan kubeconfig ${typedName(cluster)}${flag} > ${file} && kubectl --kubeconfig ${file} get ${list}`);
}
