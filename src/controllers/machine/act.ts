import { Backups } from "../../api/backup.js";
import { clusterId } from "../../api/cluster.js";
import { atLeast, floors } from "../../api/durations.js";
import { isHosted } from "../../api/hosting.js";
import { type Machine, Machines, nodeLabels } from "../../api/machine.js";
import { partName } from "../../api/names.js";
import { NotYet, stalled, waiting } from "../../kube/objects/conditions.js";
import { timestamp } from "../../kube/objects/objects.js";
import type { Cloud } from "../../providers/drivers.js";
import { initiatorName } from "../../providers/storage.js";
import { parseDuration } from "../../time.js";
import type { WorkloadCluster, WorkloadPod } from "../../workload-cluster/workload-cluster.js";
import { openSnapshot, type Transfer } from "../snapshots.js";
import type { Context } from "../context.js";
import { remove } from "../removal.js";
import { groupsFor } from "../security-groups/index.js";
import { orStall, siteOf } from "../site.js";
import { revocationsForRestore } from "../token-ledger.js";
import { keysOf } from "../vault.js";
import { refusalCondition } from "./drain.js";
import { joinerOf, type SeenMachine } from "./observe.js";
import type { MachineStep } from "./steps.js";

export async function act(context: Transfer, step: MachineStep, seen: SeenMachine): Promise<unknown> {
  const { store, clouds, workloadClusters } = context;
  const { machine, cluster, provider, now } = seen;
  const { name } = machine.metadata;
  const address = machine.status?.address;
  const record = (status: object): Promise<Machine> => store.patch(Machines, machine.metadata, { status }, "status");
  const workloadCluster = (): Promise<WorkloadCluster> => workloadClusters.of(cluster);
  // The next pass then asks the cloud what came of the change.
  const inCloud = async (change: (cloud: Cloud) => Promise<void>): Promise<void> =>
    change(await clouds.open(provider)).finally(() =>
      clouds.note(provider, machine.spec.id, { servers: [], ports: [] }),
    );

  switch (step.do) {
    case "reserve-address": {
      const groups = groupsFor(cluster, machine.spec.role);
      const request = { name, tags: clouds.tags(cluster, machine.spec.id), network: "back", address } as const;
      const port = await (await clouds.open(provider)).compute.createPort({ ...request, groups });
      clouds.note(provider, machine.spec.id, { ports: [port] });
      return machine.spec.role === "worker" ? undefined : record({ address: port.address });
    }
    case "record-address":
      return record({ address: seen.port?.address });
    case "create-server":
      return createServer(context, seen);
    case "record-join":
      return record({ joined: true });
    case "enter-load-balancer":
      return record({ balancer: "serving" });
    case "drain-load-balancer":
      return record({ balancer: "draining" });
    case "leave-load-balancer":
      return record({ balancer: null });

    case "allow-join": {
      const expiresAt = now + parseDuration(atLeast(floors.joinWithin, cluster.spec.healing.joinWithin));
      return (await workloadCluster()).nodes.allowJoin(joinerOf(context, seen), expiresAt);
    }
    case "sign-certificates":
      return (await workloadCluster()).nodes.signCertificates(joinerOf(context, seen));
    case "revoke-join":
      return (await workloadCluster()).nodes.revokeJoin(joinerOf(context, seen));
    case "admit-node":
      return (await workloadCluster()).nodes.admit(name, nodeLabels(machine));
    case "cordon":
      return (await workloadCluster()).nodes.cordon(name);
    case "evict":
      return evict(await workloadCluster(), step);
    case "stop-pods":
      return Promise.all(step.pods.map(async (pod) => (await workloadCluster()).nodes.stopPod(pod)));
    case "record-waiting":
      return record({ waitingSince: timestamp(now) });
    case "record-last-round":
      return record({ evictsUpTo: step.upTo });
    case "record-detaching":
      return record({ detachingSince: timestamp(now) });
    case "record-stopping":
      return record({ stoppingSince: timestamp(now) });
    case "stop-daemons":
      return (await workloadCluster()).nodes.stopDaemons(name);
    case "remove-node":
      return (await workloadCluster()).nodes.remove(name);

    case "add-learner":
      return orWait(
        await (await workloadCluster()).etcd.addLearner(step.via, String(address)),
        "etcd's members to settle",
      );
    case "permit-etcd":
      if (await (await workloadCluster()).etcd.permitStart(String(address))) return undefined;
      throw new NotYet(step.otherwise);
    case "promote-learner":
      return orWait(await (await workloadCluster()).etcd.promote(step.via, step.member), "its etcd to catch up");
    case "move-leader":
      return (await workloadCluster()).etcd.moveLeader(step.from, step.to);
    case "remove-member":
      return orWait(await (await workloadCluster()).etcd.remove(step.via, step.member), "etcd's members to settle");
    case "keep-revoked":
      return (await workloadCluster()).etcd.keepRevoked(step.via, revocationsForRestore(store, cluster));
    case "send-snapshot":
      return orWait(
        await sendSnapshot(context, await workloadCluster(), seen),
        "it to take the snapshot and start etcd",
      );

    case "start-server":
      await record({ restartedAt: timestamp(now) });
      return inCloud(({ compute }) => compute.startServer(step.serverId));
    case "power-off":
      return inCloud(({ compute }) => compute.stopServer(step.serverId, { force: step.force })).catch(async (error) => {
        // A refusal starts the deadline of the power-off, as a server that is stopping does.
        if (!machine.status?.poweringOffSince) await record({ poweringOffSince: timestamp(now) });
        throw error;
      });
    default:
      return inCloud((cloud) => remove(cloud, step));
  }
}

function orWait(done: boolean, forWhat: string): void {
  if (!done) throw new NotYet(waiting("WaitingForEtcd", `waiting for ${forWhat}`, 500));
}

async function createServer(
  context: Context,
  { machine, cluster, provider, port, etcd, now }: SeenMachine,
): Promise<void> {
  const { api, etcd: etcdEndpoint } = cluster.status?.endpoints ?? {};
  if (!api || !(etcdEndpoint || isHosted(cluster)) || !port)
    throw new NotYet(waiting("NoAddress", "waiting for the load balancers' addresses"));
  const { id, pool, role, zone, founder, template } = machine.spec;
  const userData = await orStall(provider, () =>
    context.userData({
      machine,
      address: port.address,
      keys: keysOf(context.store, cluster),
      cluster: {
        id: clusterId(cluster),
        network: cluster.spec.network,
        api,
        etcdAddress: etcdEndpoint?.address ?? "",
        registry: provider.status?.registry,
        revisionBump: cluster.status?.restore?.revisionBump,
      },
      etcdPeers: founder
        ? []
        : (etcd?.members ?? []).map((member) => member.address).filter((at) => at !== port.address),
      initiator: initiatorName(clusterId(cluster), machine.metadata.name),
      site: siteOf(context.store, provider),
    }),
  );
  // With these tags, a server can be adopted by a manager that has lost its Machine.
  const tags = {
    ...context.clouds.tags(cluster, id),
    pool,
    role,
    version: template.version,
    created: String(now),
    ...(founder && { founder: "true" }),
    ...(template.restore && { restore: template.restore }),
  };
  const { flavor, image } = template;
  const { compute } = await context.clouds.open(provider);
  const place = { portId: port.id, zone, antiAffinityGroup: partName(clusterId(cluster), pool) };
  const server = await compute.createServer({ name: machine.metadata.name, tags, ...place, flavor, image, userData });
  context.clouds.note(provider, id, { servers: [server] });
}

async function evict(
  workloadCluster: WorkloadCluster,
  { pods, healing }: { pods: WorkloadPod[]; healing: boolean },
): Promise<void> {
  const answers = await Promise.all(pods.map((pod) => workloadCluster.nodes.evict(pod, { healing })));
  const refused = pods.flatMap((pod, index) => (answers[index] ? { ...answers[index], pod } : []));
  if (refused.length > 0) throw new NotYet(refusalCondition(refused));
}

function sendSnapshot(
  context: Transfer,
  workloadCluster: WorkloadCluster,
  { machine, cluster }: SeenMachine,
): Promise<boolean> {
  const name = String(cluster.status?.restore?.backup);
  const backup = context.store.get(Backups, { namespace: cluster.metadata.namespace, name });
  if (!backup) throw new NotYet(stalled("NoBackup", `the Backup ${name} is gone. Restore from another.`));
  return workloadCluster.etcd.sendSnapshot(String(machine.status?.address), () =>
    openSnapshot(context, cluster, backup),
  );
}
