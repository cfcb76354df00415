// `--wait`: each of these shows one line of progress, and ends it with a tick or a cross.

import { type Cluster, Clusters } from "../api/cluster.js";
import { ownTenants } from "../client/membership.js";
import { typedName } from "../client/session.js";
import type { Reported } from "../client/views/status.js";
import { follow } from "../client/wait.js";
import type { Client } from "../kube/client/client.js";
import { currentCondition } from "../kube/objects/conditions.js";
import type { Kind, KubeObject } from "../kube/objects/objects.js";
import { note } from "./output.js";
import { step } from "./progress.js";

export function untilReady<T extends Reported>(
  client: Client,
  kind: Kind<T>,
  object: T,
  timeoutMs: number,
): Promise<T> {
  const title = `Waiting for ${kind.kind} ${object.metadata.name}`;
  const isDone = (current?: T): boolean => current !== undefined && currentCondition(current).state === "ready";
  return step(title, (progress) => follow(client, kind, object, { timeoutMs, isDone, progress })) as Promise<T>;
}

export async function untilGone(client: Client, kind: Kind, object: KubeObject, timeoutMs: number): Promise<void> {
  const title = `Removing ${kind.kind} ${object.metadata.name}`;
  await step(title, (progress) => follow(client, kind, object, { timeoutMs, isDone: (current) => !current, progress }));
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
  const kubectl = (await import("./kubectl.js")).typedKubectl(settled.spec.version);
  const use = kubectl ? ` && ${kubectl} --kubeconfig ${file} get ${list}` : "\nThen install kubectl, to use that file.";
  note(`\nNext: sendan kubeconfig ${typedName(cluster)}${flag} > ${file}${use}`);
}
