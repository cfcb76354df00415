import { type Addon, type AddonReport, Addons } from "../../api/addon.js";
import { Clusters } from "../../api/cluster.js";
import { editionName } from "../../api/editions.js";
import { expecting, stalled } from "../../domain/reasons/index.js";
import { appliesTo, trustedLabels } from "../../domain/selection.js";
import { messageOf } from "../../errors.js";
import { type Decision, type Reconciler, rest, take } from "../../kube/controller/reconcile.js";
import { type Condition, ready } from "../../kube/objects/conditions.js";
import { type Secret, Secrets } from "../../kube/objects/kinds.js";
import { createdAt, isDeleting, namespacedName } from "../../kube/objects/objects.js";
import type { Context } from "../context.js";
import { pathBetween } from "./conflicts.js";
import { editionSecret, storedEdition, unusedEditions } from "./editions.js";
import { checkManifests } from "./manifests.js";
import { addonWatches } from "./watches.js";

interface SeenAddon {
  now: number;
  addon: Addon;
  catalogue: Addon[];
  /** The clusters that should have it, each with its report on this generation if there is one. */
  clusters: { key: string; isPostponed?: boolean; report?: AddonReport }[];
  /** Why its manifests cannot be read. */
  flaw?: string;
  isStored: boolean;
  /** The unused editions of all Addons, since a deleted Addon gets no pass in which to remove its own. */
  unused: Secret[];
}

type EditionStep = { do: "store-edition" } | { do: "delete-edition"; secret: Secret };

/** A move copies the Secrets before the Clusters, so an edition may seem unused for a while. */
const keptAtLeastMs = 3_600_000;

/** Checks an Addon, stores its editions, and sums up what the add-on manager reports of it in each cluster. */
export function addonController(context: Context): Reconciler<Addon, SeenAddon, EditionStep> {
  const { store } = context;
  return {
    kind: Addons,
    gapMs: 1000,
    decisive: () => undefined,
    watches: addonWatches(context),
    observe: (addon) => observe(context, addon),
    decide,
    act: (step, { addon }) =>
      step.do === "store-edition" ? store.create(Secrets, editionSecret(addon)) : store.delete(Secrets, step.secret),
    status: (seen) => ({
      clusters: seen.clusters.length,
      readyClusters: seen.clusters.filter(({ report }) => report?.ready).length,
      behindClusters: countBehind(seen),
    }),
  };
}

function decide(seen: SeenAddon): Decision<EditionStep> {
  const { now, addon, flaw, isStored, unused } = seen;
  // A broken edition is never stored, so it reaches no cluster.
  if (flaw) return rest(stalled("BrokenManifests", flaw));
  if (addon.spec.updates === "rollout" && !isStored) return take({ do: "store-edition" });
  const old = unused.filter((secret) => now - createdAt(secret) >= keptAtLeastMs);
  if (old.length > 0) return take(...old.map((secret) => ({ do: "delete-edition", secret }) as const));
  return rest({ ...summarize(seen), againMs: unused.length > 0 ? keptAtLeastMs : undefined });
}

function countBehind({ addon, clusters }: SeenAddon): number {
  return clusters.filter(({ report }) => report?.edition && report.edition !== editionName(addon)).length;
}

function manifestError(addon: Addon): string | undefined {
  try {
    checkManifests(addon);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

function observe({ store, now }: Context, addon: Addon): SeenAddon {
  const { name, generation } = addon.metadata;
  const clusters = store
    .list(Clusters)
    .filter((cluster) => !isDeleting(cluster) && appliesTo(addon, cluster, trustedLabels(store, cluster)))
    .filter(({ status }) => !status?.addons?.omitted?.some((omitted) => omitted.name === name))
    .map(({ metadata, status }) => ({
      key: namespacedName(metadata),
      isPostponed: status?.addons?.postponed?.some((postponed) => postponed.name === name),
      report: status?.addons?.installed?.find((report) => report.name === name && report.generation === generation),
    }));
  const isStored = storedEdition(store, addon, editionName(addon)) !== undefined;
  const [catalogue, unused] = [store.list(Addons), unusedEditions(store)];
  return { now: now(), addon, catalogue, clusters, flaw: manifestError(addon), isStored, unused };
}

function summarize(seen: SeenAddon): Condition {
  const { addon, catalogue, clusters } = seen;
  const { name } = addon.metadata;
  const findSpec = (of: string): Addon["spec"] | undefined =>
    catalogue.find(({ metadata }) => metadata.name === of)?.spec;
  for (const field of ["dependsOn", "replaces"] as const) {
    const cycle = pathBetween(name, name, (of) => findSpec(of)?.[field] ?? []);
    if (cycle) return stalled("Cycle", `${field} forms a cycle: ${cycle.join(" -> ")}. Take one of them out`);
  }
  const isOffered = (wanted: string): boolean =>
    catalogue.some(({ metadata, spec }) => metadata.name === wanted || spec.replaces?.includes(wanted));
  const missing = addon.spec.dependsOn?.find((wanted) => !isOffered(wanted));
  if (missing) return stalled("MissingDependency", `it depends on the Addon ${missing}, which does not exist`);

  if (clusters.length === 0 && addon.spec.clusterSelector) {
    return ready("no cluster gets it. Labels that members can set count only in optInSelector");
  }
  const pending = clusters.filter(({ report, isPostponed }) => !report?.ready && !isPostponed);
  const { length: postponed } = clusters.filter(({ isPostponed }) => isPostponed);
  const healthy = `healthy in ${clusters.filter(({ report }) => report?.ready).length} of ${clusters.length} clusters`;
  const message = postponed
    ? `${healthy}; ${postponed} with machines that are behind. Run: sendan fleet upgrade --revision`
    : healthy;
  const [first] = pending;
  const behind = countBehind(seen);
  const advice = behind > 0 ? `; ${behind} with an earlier edition. Run: sendan fleet upgrade --addon ${name}` : "";
  if (!first) return ready(message + advice);
  const cause = `${first.key}: ${first.report?.message ?? "not applied yet"}`;
  return { ...expecting("Installing", `${message}; ${cause}`), transient: true };
}
