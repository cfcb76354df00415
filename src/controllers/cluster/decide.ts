import { Backups } from "../../api/backup.js";
import { nextLookAt, shouldSleep } from "../../api/hibernation.js";
import { LoadBalancers } from "../../api/load-balancer.js";
import { Machines } from "../../api/machine.js";
import { MachinePools } from "../../api/machine-pool.js";
import { roles } from "../../api/names.js";
import { StorageTenants } from "../../api/storage-tenant.js";
import { type Decision, heldBy, rest, take } from "../../kube/controller/reconcile.js";
import {
  type Condition,
  type Conditions,
  currentCondition,
  ready,
  relayed,
  released,
  stalled,
  waiting,
} from "../../kube/objects/conditions.js";
import { Secrets } from "../../kube/objects/kinds.js";
import { patchBetween } from "../../kube/objects/merge-patch.js";
import { isDeleting, type Kind, type KubeObject } from "../../kube/objects/objects.js";
import { counted } from "../../words.js";
import { hostedBlocker } from "../../domain/control-plane/hosted.js";
import { groupsBlocker } from "../security-groups/index.js";
import { storageNeed } from "../machine/storage.js";
import { firstBackup, retention, schedule } from "./backups.js";
import { authorities, kubeconfig } from "./credentials.js";
import type { SeenCluster } from "./observe.js";
import { named, wantedBalancers } from "../../domain/parts.js";
import { longPause } from "./pause.js";
import { poolSteps, sleepSteps } from "./pools.js";
import { restore } from "./restore.js";
import type { ClusterStep, Need } from "./steps.js";
import { upgrade } from "./upgrade.js";

type Concern = (seen: SeenCluster) => Need;

/** A cluster's concerns, in the order in which they are acted on and reported. */
const concerns: Concern[] = [
  authorities,
  longPause,
  balancers,
  ({ cluster }) => ({ blocker: groupsBlocker(cluster) }),
  restore,
  upgrade,
  ({ cluster, now }) => ({ blocker: hostedBlocker(cluster, now) }),
  pools,
  (seen) => ({ steps: sleepSteps(seen), dueAt: nextLookAt(seen.cluster.spec.hibernation, seen.now) }),
  storageNeed,
  schedule,
  retention,
  addons,
  kubeconfig,
  database,
  strayNodes,
];

/** What goes on in a paused cluster. Under a paused Provider, nothing is deleted, and nothing is written to a cluster. */
function isUpkeep(concern: Concern, { provider, keys }: SeenCluster): boolean {
  if (!keys) return false;
  return (provider?.spec.paused ? [schedule] : [schedule, retention, authorities, kubeconfig]).includes(concern);
}

export function decide(seen: SeenCluster): Decision<ClusterStep> {
  const { cluster, problems, machines, paused, now } = seen;
  if (isDeleting(cluster)) {
    const decision = teardown(seen);
    return paused && decision.steps[0] ? rest(heldBy(paused, decision.steps[0])) : decision;
  }
  const invalid = stalled("InvalidSpec", problems.map(({ field, message }) => `${field}: ${message}`).join("\n"));
  if (problems.length > 0 && !cluster.status?.release) return rest(invalid);

  // Under a spec that cannot be met, the pools go on healing as they were, and all else is kept up.
  const isHeld = (concern: unknown): boolean => problems.length > 0 && (concern === upgrade || concern === pools);
  const needsApi = (concern: unknown): boolean =>
    [addons, kubeconfig, schedule, database].some((one) => one === concern);
  const due = cluster.status?.hosted?.asleep ? concerns.filter((concern) => !needsApi(concern)) : concerns;
  const needs = due.map((concern) => ({
    ...(isHeld(concern) ? { blocker: invalid } : concern(seen)),
    mayAct: !paused || isUpkeep(concern, seen),
  }));
  const steps = needs.find((need) => need.mayAct && need.steps?.length)?.steps;
  if (steps) return take(...steps);

  const [next] = needs.flatMap((need) => need.steps ?? []);
  const blockers = needs.flatMap(({ blocker }) => blocker ?? []);
  const expiring = blockers.find(({ reason }) => reason === "CertificatesExpiring");
  const blocker = expiring ?? (paused && next ? heldBy(paused, next) : worst(blockers));
  const first = !blocker && firstBackup(seen);
  if (first) return take(first);

  const whole = `Kubernetes ${cluster.spec.version} on ${counted(machines.length, "machine")}`;
  const asleep = {
    ...ready(`asleep, with ${whole}. To wake it, run: sendan wake ${cluster.metadata.name}`),
    reason: "Asleep",
  };
  const condition = blocker ?? (shouldSleep(cluster.spec.hibernation, now) ? asleep : ready(whole));
  return rest({ ...condition, againMs: Math.min(...needs.map(({ dueAt }) => dueAt ?? Infinity)) - now });
}

/** Its own three. Those of Services are their owners' concern. */
function balancers({ cluster, provider, ...seen }: SeenCluster): Need {
  const balancers = seen.balancers.filter(({ spec }) => !spec.service);
  const steps = (provider ? wantedBalancers(cluster, provider) : []).flatMap((wanted): ClusterStep[] => {
    const object = named(balancers, wanted);
    if (!object) return [{ do: "create", kind: LoadBalancers, object: wanted }];
    const spec = patchBetween(object.spec, { ...wanted.spec, hostnames: object.spec.hostnames });
    return spec ? [{ do: "update", kind: LoadBalancers, object, patch: { spec } }] : [];
  });
  const blocker = balancers.some(isDeleting)
    ? waiting("Pending", "waiting to make a load balancer again")
    : firstBlocker(balancers);
  return { steps, blocker };
}

function pools(seen: SeenCluster): Need {
  const byRole = seen.pools.toSorted((a, b) => roles.indexOf(a.spec.role) - roles.indexOf(b.spec.role));
  return {
    steps: poolSteps(seen),
    blocker: firstBlocker(byRole),
  };
}

function addons({ cluster, pools }: SeenCluster): Need {
  const { spec, status } = cluster;
  const condition = currentCondition(cluster, status?.addons ?? {});
  const behind = status?.addons?.installed?.some(({ version }) => version !== spec.version);
  // While it sleeps, or has no machine at all, some add-on may have nowhere to run.
  const isIdle =
    pools.some((pool) => pool.spec.asleep) ||
    !pools.some((pool) => pool.spec.role !== "ingress" && pool.spec.replicas > 0);
  const mayIdle = isIdle && condition.reason === "Starting";
  if (condition.state !== "ready" && !mayIdle)
    return { blocker: { ...condition, message: `add-ons: ${condition.message}` } };
  return behind ? { blocker: waiting("Rolling", `add-ons: waiting to move to ${spec.version}`) } : {};
}

function database({ cluster }: SeenCluster): Need {
  const condition = currentCondition(cluster, cluster.status?.database ?? {});
  return condition.state === "stalled" ? { blocker: condition } : {};
}

function strayNodes({ inside }: SeenCluster): Need {
  return {
    steps: inside?.strayNodes.map((name) => ({
      do: "remove-node",
      name,
      say: `removed the Node ${name}, which has no machine`,
    })),
  };
}

/** Each kind is gone before the next is touched, and the keys go last. Its security groups go by themselves. */
function teardown(seen: SeenCluster): Decision<ClusterStep> {
  const stages: [Kind, KubeObject[]][] = [
    [MachinePools, seen.pools],
    [Machines, seen.machines],
    [LoadBalancers, seen.balancers],
    [StorageTenants, seen.storage ? [seen.storage] : []],
    [Backups, seen.backups],
    [Secrets, seen.secrets],
  ];
  const [kind, objects] = stages.find(([, left]) => left.length > 0) ?? [];
  if (!kind || !objects) return rest(groupsBlocker(seen.cluster) ?? hostedBlocker(seen.cluster, seen.now) ?? released);
  const steps = objects
    .filter((object) => !isDeleting(object))
    .map((object) => ({ do: "delete", kind, object }) as const);
  if (steps.length > 0) return take(...steps);
  const failing = objects.find(
    (object) => currentCondition(object).reason === "Retrying" || currentCondition(object).state === "stalled",
  );
  const cause = failing ? `; ${failing.metadata.name}: ${currentCondition(failing).message}` : "";
  return rest(waiting("Deleting", `deleting ${objects.length} ${kind.plural}${cause}`));
}

function firstBlocker(parts: (KubeObject & { status?: Conditions })[]): Condition | undefined {
  const conditions = parts.map((part) => {
    const { message, ...condition } = relayed(currentCondition(part));
    return {
      ...condition,
      message: message.includes(`${part.metadata.name}-`) ? message : `${part.metadata.name}: ${message}`,
    };
  });
  return worst(conditions.filter(({ state }) => state !== "ready"));
}

function worst(blockers: Condition[]): Condition | undefined {
  return blockers.find(({ state }) => state === "stalled") ?? blockers[0];
}
