import { Addons } from "../../api/addon.js";
import { Clusters } from "../../api/cluster.js";
import { editionOf } from "../../api/editions.js";
import { Providers } from "../../api/provider.js";
import { type Rollout, Rollouts } from "../../api/rollout.js";
import type { Store } from "../../kube/client/store.js";
import { ApiError } from "../../kube/client/transport.js";
import { type Reconciler, take } from "../../kube/controller/reconcile.js";
import { currentCondition, NotYet, stalled } from "../../kube/objects/conditions.js";
import { createdAt, isDeleting, timestamp } from "../../kube/objects/objects.js";
import { selects } from "../../kube/objects/selector.js";
import { trustedLabels } from "../../domain/selection.js";
import type { Context } from "../context.js";
import { decide, epitaphOf, progressOf, type RolloutStep, type SeenFleet } from "./decide.js";
import type { Target } from "../../domain/rollout/route.js";
import { claimantOf } from "../../domain/rollout/cluster-state.js";
import { lineUp } from "../../domain/rollout/waves.js";

/** Takes clusters to a target in waves. It only changes their specs: each cluster's own controllers do the rest. */
export function rolloutController({ store, now }: Context): Reconciler<Rollout, SeenFleet, RolloutStep> {
  return {
    kind: Rollouts,
    observe: (rollout) => observe(store, rollout, now()),
    decide: (seen) => {
      const { edition } = seen.to;
      return edition === seen.rollout.status?.edition ? decide(seen) : take({ do: "pin-edition", status: { edition } });
    },
    act: (step, { rollout }) => act(store, step, rollout),
    status: progressOf,
  };
}

export function observe(store: Pick<Store, "get" | "list">, rollout: Rollout, now: number): SeenFleet {
  if (rollout.status?.finishedAt) throw new NotYet(epitaphOf(rollout));
  const { selector = {}, canarySelector = {} } = rollout.spec;
  const claimant = claimantOf(rollout);
  // A Rollout waits only for older ones, so two can never wait for each other.
  const rank = (one: Rollout): string => `${timestamp(createdAt(one))} ${one.metadata.name}`;
  const elders = store.list(Rollouts).filter((other) => !other.status?.finishedAt && rank(other) < rank(rollout));

  const candidates = store.list(Clusters).flatMap((cluster) => {
    const labels = { ...cluster.metadata.labels, ...trustedLabels(store, cluster) };
    const by = cluster.status?.rollout?.by ?? "";
    if (isDeleting(cluster) || !(by === claimant || selects(selector, labels))) return [];
    const provider = store.get(Providers, { name: cluster.spec.provider });
    const holds = (elder: Rollout): boolean => claimantOf(elder) === by || selects(elder.spec.selector ?? {}, labels);
    const heldBy = by === claimant ? undefined : elders.find(holds)?.metadata.name;
    return { cluster, provider, mayBeCanary: selects(canarySelector, labels), heldBy };
  });
  const seen = { now, rollout, to: targetOf(store, rollout), candidates };
  return { ...seen, standings: lineUp(seen) };
}

function targetOf(store: Pick<Store, "get">, { spec, status }: Rollout): Target {
  const { to, aborted } = spec;
  if (!to.addon || aborted) return { ...to, edition: status?.edition };
  const addon = store.get(Addons, { name: to.addon });
  if (!addon) throw new NotYet(stalled("NoAddon", `there is no Addon "${to.addon}"`, 1000));
  const { reason, message } = currentCondition(addon);
  if (reason === "BrokenManifests") throw new NotYet(stalled(reason, `the Addon ${to.addon}: ${message}`, 1000));
  const edition = editionOf(addon);
  if (edition === (status?.edition ?? edition)) return { ...to, edition };
  const cause = `the Addon ${to.addon} has changed since this began. Abort, and start another Rollout`;
  throw new NotYet(stalled("AddonChanged", cause, 1000));
}

async function act(store: Store, step: RolloutStep, rollout: Rollout): Promise<unknown> {
  if ("status" in step) return store.patch(Rollouts, rollout.metadata, { status: step.status }, "status");
  const { cluster, hop, wave } = step;
  const { generation, resourceVersion } = cluster.metadata;
  const { version = null, image = null, edition = null, bootstrapRevision = null } = hop;
  const claim = {
    by: claimantOf(rollout),
    wave,
    generation,
    version,
    image,
    edition,
    bootstrapRevision,
    refusal: null,
  };
  const record = (fields: object, metadata = {}) =>
    store.patch(Clusters, cluster.metadata, { metadata, status: { rollout: fields } }, "status");

  // The resource version keeps two Rollouts from claiming one cluster, and its owner's change from being overwritten.
  const claimed = await record(claim, { resourceVersion });
  if (!version) return undefined;
  const change = { metadata: { resourceVersion: claimed.metadata.resourceVersion }, spec: { version, image } };
  return store.patch(Clusters, cluster.metadata, change).catch((error) => {
    if (!(error instanceof ApiError && [400, 403, 422].includes(error.code))) throw error;
    return record({ refusal: error.message.slice(0, 300) });
  });
}
