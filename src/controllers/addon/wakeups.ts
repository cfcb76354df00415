import { Addons } from "../../api/addon.js";
import { type Cluster, Clusters, clusterId } from "../../api/cluster.js";
import { MachinePools } from "../../api/machine-pool.js";
import { clusterOf } from "../../api/names.js";
import { Providers } from "../../api/provider.js";
import { Tenants } from "../../api/tenant.js";
import type { Store } from "../../kube/client/store.js";
import { currentCondition } from "../../kube/objects/conditions.js";
import { Secrets } from "../../kube/objects/kinds.js";
import { sameJson } from "../../kube/objects/merge-patch.js";
import { hasLabels, type Kind, keyOf } from "../../kube/objects/objects.js";
import { clusterIdOf } from "../vault.js";
import type { Wake } from "../wakeups.js";
import { editionLabels } from "./editions.js";

/** Wakes the add-on controllers when the catalogue changes, or what its selectors and placeholders read. */
export function wakeForAddons(store: Store, wake: Wake): void {
  const installIn = (concerns: (cluster: Cluster) => boolean): void => {
    for (const cluster of store.list(Clusters).filter(concerns)) wake("installer", keyOf(cluster.metadata));
  };
  const tally = (): void => {
    for (const { metadata } of store.list(Addons)) wake("addon", keyOf(metadata));
  };

  store.onChange(Addons, (addon, { before, gone }) => {
    if (!gone && addon.metadata.generation === before?.metadata.generation) return;
    installIn(() => true);
    tally();
  });
  const nameIn: [Kind, (cluster: Cluster) => string | undefined][] = [
    [Tenants, ({ metadata }) => metadata.namespace],
    [Providers, ({ spec }) => spec.provider],
  ];
  for (const [kind, nameOf] of nameIn) {
    store.onChange(kind, ({ metadata }, { before, gone }) => {
      if (!gone && sameJson(metadata.labels, before?.metadata.labels)) return;
      installIn((cluster) => nameOf(cluster) === metadata.name);
      tally();
    });
  }
  store.onChange(Clusters, ({ metadata, status }, { before, gone }) => {
    const relabelled = !sameJson(metadata.labels, before?.metadata.labels);
    const isRevised = status?.bootstrapRevision !== before?.status?.bootstrapRevision;
    if (relabelled || isRevised || status?.rollout?.edition !== before?.status?.rollout?.edition)
      wake("installer", keyOf(metadata));
    if (relabelled || gone || !before || !sameJson(status?.addons, before.status?.addons)) tally();
  });
  store.onChange(MachinePools, (pool, { before, gone }) => {
    const hasSettled = currentCondition(pool).state === "ready" && before && currentCondition(before).state !== "ready";
    if (gone || hasSettled) wake("installer", keyOf(clusterOf(pool)));
  });
  store.onChange(Secrets, (secret) => {
    const [owner, isEdition] = [clusterIdOf(secret), hasLabels(secret, editionLabels)];
    if (isEdition) tally();
    if (isEdition || store.list(Addons).some(({ spec }) => spec.secret))
      installIn((cluster) => !owner || clusterId(cluster) === owner);
  });
}
