// An Addon with `updates: rollout` has clusters on several editions at once, so each one in use is kept in a Secret.

import { isDeepStrictEqual } from "node:util";
import { gunzipSync, gzipSync } from "node:zlib";
import { type Addon, Addons } from "../../api/addon.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { type Edition, editionContents, editionName } from "../../api/editions.js";
import { group, systemNamespace } from "../../api/names.js";
import { runningRevision } from "../../api/revisions.js";
import { entryFor } from "../../domain/addon-versions.js";
import { Failure } from "../../errors.js";
import type { Store } from "../../kube/client/store.js";
import { type Secret, Secrets } from "../../kube/objects/kinds.js";
import { memoize } from "../../memoize.js";
import { needsEditionForStubDomains } from "./stub-domains.js";

const formatVersion = 1;
const dataKey = "edition.json.gz";
export const editionLabels = { [`${group}/holds`]: "addon-edition" };

const secretName = (addon: string, edition: string): string => `addon.${addon}.${edition}`;

export function editionSecret(addon: Addon): Secret {
  const name = secretName(addon.metadata.name, editionName(addon));
  const data = gzipSync(JSON.stringify({ formatVersion, ...editionContents(addon) })).toString("base64");
  return { metadata: { namespace: systemNamespace, name, labels: editionLabels }, data: { [dataKey]: data } };
}

export const editionIn = memoize((secret: Secret): Edition => {
  const stored = JSON.parse(gunzipSync(Buffer.from(secret.data?.[dataKey] ?? "", "base64")).toString());
  if (stored.formatVersion !== formatVersion) {
    throw new Failure(`the Secret ${secret.metadata.name} was written by a newer Sendan. Upgrade this one`);
  }
  // Every field is named, so that one which this edition lacks hides the present edition's.
  return editionContents({ spec: stored });
});

export function storedEdition(store: Pick<Store, "get">, addon: Addon, edition: string): Secret | undefined {
  return store.get(Secrets, { namespace: systemNamespace, name: secretName(addon.metadata.name, edition) });
}

/** The stored editions that no Addon is at, and that no cluster has. */
export function unusedEditions(store: Pick<Store, "list">): Secret[] {
  const stored = store.list(Secrets, { labels: editionLabels });
  if (stored.length === 0) return [];
  const reports = store.list(Clusters).flatMap(({ status }) => status?.addons?.installed ?? []);
  const used = new Set([
    ...store.list(Addons).map((addon) => secretName(addon.metadata.name, editionName(addon))),
    ...reports.map(({ name, edition = "" }) => secretName(name, edition)),
  ]);
  return stored.filter(({ metadata }) => !used.has(metadata.name));
}

/** An Addon as one cluster gets it. Without an edition, the cluster must wait for the present one to be stored. */
export interface Offer {
  addon: Addon;
  edition?: string;
}

/**
 * A cluster keeps its edition until a Rollout brings the present one, its Kubernetes version changes, or it reaches the
 * revision that the present one has waited for.
 */
export function editionFor(
  addon: Addon,
  cluster: Cluster,
  version: string,
  find: (edition: string) => Edition | undefined,
): Offer {
  const present = editionName(addon);
  if (addon.spec.updates !== "rollout") return { addon, edition: present };
  const { status } = cluster;
  const isOwn = ({ name }: { name: string }): boolean => name === addon.metadata.name;
  const report = status?.addons?.installed?.find(isOwn);
  const isEarly = (addon.spec.bootstrapRevision ?? 1) > runningRevision(cluster);
  const had = report?.edition && (isEarly || report.version === version) ? find(report.edition) : undefined;
  const kept = had && { addon: { ...addon, spec: { ...addon.spec, ...had } }, edition: report?.edition };
  if (kept && isEarly) return kept;
  const awaited = status?.addons?.postponed?.find(isOwn)?.bootstrapRevision ?? Infinity;
  // An edition that differs only for other Kubernetes versions is nothing to roll out.
  const isDue =
    !kept ||
    awaited <= runningRevision(cluster) ||
    status?.rollout?.edition === present ||
    needsEditionForStubDomains(cluster, partFor(kept.addon, version), partFor(addon, version)) ||
    isDeepStrictEqual(partFor(kept.addon, version), partFor(addon, version));
  return isDue && find(present) ? { addon, edition: present } : (kept ?? { addon });
}

function partFor(addon: Addon, version: string): Edition {
  const { manifests, values, secret } = addon.spec;
  const entry = entryFor(addon, version);
  return { manifests: entry?.manifests ?? manifests, values: { ...values, ...entry?.values }, secret };
}
