import { type Cluster, Clusters } from "../../api/cluster.js";
import { isHosted } from "../../api/hosting.js";
import { LoadBalancers } from "../../api/load-balancer.js";
import { Machines } from "../../api/machine.js";
import { clusterRef, clusterSelector, labels } from "../../api/names.js";
import { isBeingTornDown } from "../../domain/deleted.js";
import { waitUnless } from "../../domain/quorum.js";
import { expecting, stalled, waiting } from "../../domain/reasons/index.js";
import { awaitsFirstRestore } from "../../domain/undelete.js";
import type { Store } from "../../kube/client/store.js";
import type { Reconciler } from "../../kube/controller/reconcile.js";
import { existence, watch } from "../../kube/controller/watches.js";
import { type Condition, idle, isCondition, NotYet, ready } from "../../kube/objects/conditions.js";
import { isDeleting, namespacedName } from "../../kube/objects/objects.js";
import { type Context, listMachines, requireProvider, whyMachinesPaused } from "../context.js";
import { keepRevoked } from "../restored-data.js";
import { findKeys, requireKeys } from "../secrets.js";
import { restoreSource, type Transfer, transferDeadlineMs } from "../snapshots.js";
import { watchClusterBasics } from "../watches.js";
import { decide, type HostedStep, hostedStatus, marked } from "./decide.js";
import { isSuspect, unreadyEtcdPods } from "./members.js";
import { etcdPodNames, namespaceOnHost } from "./plan.js";
import { secretFor } from "./secrets.js";
import type { SeenHosted } from "./seen.js";

const kinds = Object.entries({
  v1: ["Namespace", "Service", "ConfigMap", "Secret", "Pod"],
  "apps/v1": ["StatefulSet", "Deployment"],
  "policy/v1": ["PodDisruptionBudget"],
  "networking.k8s.io/v1": ["NetworkPolicy"],
}).flatMap(([apiVersion, names]) => names.map((kind) => ({ apiVersion, kind })));

/** Runs a cluster's etcd and control plane as pods on its host. The host's own Kubernetes heals and rolls them. */
export function hostedController(context: Context): Reconciler<Cluster, SeenHosted, HostedStep> {
  const { clusters, workloadClusters } = context;
  return {
    kind: Clusters,
    statusField: "hosted",
    deadlineMs: transferDeadlineMs,
    paused: (cluster) => whyMachinesPaused(context.store, cluster, "control-plane"),
    watches: [
      ...watchClusterBasics(context),
      watch(Clusters, {
        only: isHosted,
        fields: ({ status }) => [status?.release, status?.founded],
        wakes: (cluster) => cluster,
      }),
      // It sleeps only once its last machine has gone.
      watch(Machines, { fields: existence, wakes: clusterRef }),
      // Its address, its pods and the API that runs them are all on its host.
      watch(LoadBalancers, {
        only: ({ spec }) => spec.service,
        wakes: (balancer) => clusters.hostedOn(clusterRef(balancer)),
      }),
      workloadClusters.watch("hosting", clusters.hostedOn),
      workloadClusters.watch("reachability", clusters.hostedOn),
    ],
    settled: (cluster) => settled(context.store, cluster),
    observe: (cluster) => observe(context, cluster),
    decide,
    act: (step, seen, signal) => act({ ...context, signal }, step, seen),
    status: hostedStatus,
  };
}

function settled(store: Store, cluster: Cluster): Condition | undefined {
  if (!isHosted(cluster)) return idle;
  if (!isDeleting(cluster)) return undefined;
  const host = cluster.status?.hosted?.host;
  if (!host) return ready("nothing was made");
  return store.get(Clusters, host) ? undefined : ready("its host is gone");
}

async function observe({ store, workloadClusters, now }: Context, cluster: Cluster): Promise<SeenHosted> {
  if (!cluster.status?.release || awaitsFirstRestore(cluster)) throw new NotYet(expecting("Pending", "not made yet"));
  const provider = requireProvider(store, cluster);
  const ref = cluster.status.hosted?.host ?? provider.spec.hosting?.cluster;
  const host = ref && store.get(Clusters, ref);
  if (!host)
    throw new NotYet(stalled("NoHost", `there is no Cluster ${ref ? namespacedName(ref) : "to host it"}`, 5000));
  const workloadCluster = await workloadClusters.of(host);
  if (workloadCluster.unreachable())
    throw new NotYet(waiting("Unreachable", `waiting for the API of its host, ${namespacedName(host.metadata)}`));

  const namespace = namespaceOnHost(cluster);
  const all = await workloadCluster.hosting.installed(kinds);
  const objects = all.filter(({ metadata }) => metadata.labels?.[labels.hosted] === namespace);
  const { founded, restore, hosted } = cluster.status;
  const hasData = founded && restore?.id === hosted?.restore && !isDeleting(cluster);
  const mustAsk = hasData && unreadyEtcdPods(cluster, objects, now()).some(isSuspect);
  return {
    ...{ now: now(), cluster, provider, host, objects },
    etcd: mustAsk ? await (await workloadClusters.of(cluster)).etcd.state(etcdPodNames(cluster)) : undefined,
    keys: isBeingTornDown(cluster) ? undefined : (isDeleting(cluster) ? findKeys : requireKeys)(store, cluster),
    balancer: store
      .list(LoadBalancers, clusterSelector(host.metadata))
      .find((one) => one.spec.service?.namespace === namespace && !isDeleting(one)),
    hasMachines: listMachines(store, cluster).length > 0,
  };
}

async function act(context: Transfer, step: HostedStep, { cluster, host, now }: SeenHosted): Promise<unknown> {
  const { store, workloadClusters } = context;
  const { hosting } = await workloadClusters.of(host);
  switch (step.do) {
    case "record-host": {
      const { namespace, name } = host.metadata;
      return store.patch(Clusters, cluster.metadata, { status: { hosted: { host: { namespace, name } } } }, "status");
    }
    case "apply":
      return hosting.apply(step.object);
    case "remove":
      return hosting.remove(step.object);
    case "name-address":
      return store.patch(LoadBalancers, step.balancer.metadata, { spec: { hostnames: [step.hostname] } });
    case "issue-certificates":
      return hosting.apply(
        marked(cluster, await secretFor(cluster, step.plane, requireKeys(store, cluster), step.name, now)),
      );
    case "keep-revoked": {
      const [pod = ""] = etcdPodNames(cluster);
      return keepRevoked(context, cluster, pod);
    }
    case "send-snapshot":
      return sendSnapshot(context, cluster);
    case "discard-volume": {
      // The claim stays until its pod is gone, and the StatefulSet then makes both again.
      const metadata = { namespace: step.pod.metadata.namespace, name: `data-${step.pod.metadata.name}` };
      await hosting.remove({ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata });
      return hosting.remove(step.pod);
    }
    case "remove-member":
      return waitUnless(await (await workloadClusters.of(cluster)).etcd.remove(step.via, step.member));
    case "add-member":
      return waitUnless(await (await workloadClusters.of(cluster)).etcd.addVoter(step.via, step.host));
  }
}

/** Every member restores the same snapshot. One that has it already refuses the connection, which does no harm. */
async function sendSnapshot(context: Transfer, cluster: Cluster): Promise<Condition> {
  const open = restoreSource(context, cluster);
  if (isCondition(open)) return open;
  const { etcd } = await context.workloadClusters.of(cluster);
  for (const pod of etcdPodNames(cluster)) await etcd.sendSnapshot(pod, open);
  return waiting(
    "Restoring",
    `waiting for a new etcd to take ${cluster.status?.restore?.backup ?? "its snapshot"}`,
    1000,
  );
}
