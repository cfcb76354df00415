// What a fleet cannot do without: its keys, the ID on its machines, their namespace, its kinds and its guardrails.

import { Addons } from "../../api/addon.js";
import type { Problem } from "../../api/checks.js";
import type { Cluster } from "../../api/cluster.js";
import { DeletedClusters } from "../../api/deleted-cluster.js";
import { guardrailsAddon } from "../../api/guardrails.js";
import { group, systemNamespace } from "../../api/names.js";
import { KeptVolumeSets, keptName } from "../../api/storage-tenant.js";
import { isBeingPurged, isBeingTornDown } from "../../domain/deleted.js";
import { keysEntry, keysRef } from "../../domain/keys.js";
import type { Client } from "../../kube/client/client.js";
import { ignore } from "../../kube/client/transport.js";
import { Secrets } from "../../kube/objects/kinds.js";
import { type KubeObject, namespacedName } from "../../kube/objects/objects.js";
import { counted } from "../../words.js";
import { installationRef } from "../runtime/installation.js";

/** Matches, in CEL, the requests that would take one of them away. */
export const removesIrreplaceable = [
  `request.kind.kind == 'CustomResourceDefinition' ? request.operation == 'DELETE' && oldObject.spec.group == '${group}'`,
  `request.kind.kind == 'Addon' ? oldObject.metadata.name == '${guardrailsAddon}'`,
  `request.kind.kind == 'Secret' ? ${removes(keysEntry)}`,
  `oldObject.metadata.name == '${installationRef.name}' && ${removes("id")}`,
].join(" : ");

function removes(entry: string): string {
  const holds = (object: string): string => `'${entry}' in ${object}.?data.orValue({})`;
  return `${holds("oldObject")} && (request.operation == 'DELETE' || !(${holds("object")}))`;
}

export function isIrreplaceable(kind: string, { metadata }: KubeObject): boolean {
  if (kind === "Namespace") return metadata.name === systemNamespace;
  return ["Secret", "ConfigMap", "Addon", "CustomResourceDefinition"].includes(kind);
}

export async function removalProblems(
  client: Client,
  kind: string,
  object: KubeObject,
  clustersIn: (namespace?: string) => Promise<Cluster[]>,
): Promise<Problem[]> {
  const { name } = object.metadata;
  if (kind === Secrets.kind) {
    // A Secret's name starts with its cluster's namespace.
    const owner = (await clustersIn(name.split(".")[0])).find((cluster) => keysRef(cluster).name === name);
    const needs = owner && !isBeingTornDown(owner) ? owner : await keptOwner(client, name);
    if (!needs) return [];
    const message = `${name} holds the only keys to ${namespacedName(needs.metadata)} and its backups. It goes when that cluster is purged.`;
    return [{ field: "metadata.name", message }];
  }
  if (kind === Addons.kind) {
    const { length } = await clustersIn();
    const message = `without ${name}, nothing would keep members off the nodes of ${counted(length, "cluster")}. Delete those first.`;
    return length > 0 ? [{ field: "metadata.name", message }] : [];
  }
  const [clusters, deleted = [], kept = []] = await Promise.all([
    clustersIn(),
    client.list(DeletedClusters).catch(ignore(404)),
    client.list(KeptVolumeSets).catch(ignore(404)),
  ]);
  const needs = [
    clusters.length > 0 && `${counted(clusters.length, "cluster")} (see: sendan get clusters -A)`,
    deleted.length > 0 && `${counted(deleted.length, "deleted cluster")} (see: sendan get deleted -A)`,
    kept.length > 0 && `the volumes of ${counted(kept.length, "deleted cluster")} (see: sendan storage kept)`,
  ].filter(Boolean);
  const message = `without ${name}, the manager would lose ${needs.join(" and ")}. Delete those first.`;
  return needs.length > 0 ? [{ field: "metadata.name", message }] : [];
}

/** The deleted cluster that can still be brought back with the keys in this Secret. */
async function keptOwner(client: Client, secret: string): Promise<Cluster | undefined> {
  const [namespace, name = "", id = ""] = secret.split(".");
  const deleted = await client.get(DeletedClusters, { name: keptName({ namespace, name }, id) });
  return deleted && !isBeingPurged(deleted) ? deleted.spec.object : undefined;
}
