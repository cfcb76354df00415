import { type Cluster, clusterId } from "../api/cluster.js";
import { openStore } from "../backups/index.js";
import { clusterKeys } from "../bootstrap/keys.js";
import { userData } from "../bootstrap/user-data.js";
import type { Store } from "../kube/client/store.js";
import type { AnyReconciler } from "../kube/controller/reconcile.js";
import { accessRequestController } from "./access-request/index.js";
import { addonController } from "./addon/index.js";
import { addonInstaller } from "./addon/installer.js";
import { autoscalerController } from "./autoscaler/index.js";
import { backupController } from "./backup/index.js";
import { backupScheduleController } from "./backup-schedule/index.js";
import { Clouds, type Connect } from "./clouds.js";
import { clusterController } from "./cluster/index.js";
import type { Context } from "./context.js";
import { credentialsController } from "./credentials/index.js";
import { databaseController } from "./database/index.js";
import { deprecationsController } from "./deprecations/index.js";
import { hostedController } from "./hosted/index.js";
import { loadBalancerController } from "./load-balancer/index.js";
import { machineController } from "./machine/index.js";
import { machinePoolController } from "./machine-pool/index.js";
import { membersController } from "./members/index.js";
import { providerController } from "./provider/index.js";
import { restoreController } from "./restore/index.js";
import { rolloutController } from "./rollout/index.js";
import { readSecret } from "./secrets.js";
import { securityGroupController } from "./security-groups/index.js";
import { serviceController } from "./services/index.js";
import { storageController } from "./storage/index.js";
import { keptController } from "./storage/kept.js";
import { backendController } from "./storage/survey.js";
import { indexClusters } from "./watches.js";
import { WorkloadClusters } from "./workload-clusters.js";

export interface Dependencies
  extends Partial<Pick<Context, "now" | "holds" | "attendedSince" | "clusterKeys" | "userData" | "backupStore">> {
  store: Store;
  installation: string;
  connect: Connect;
}

/** Every controller, over one store. Whoever calls this runs their passes and starts their watches. */
export function createControllers(dependencies: Dependencies): {
  reconcilers: Record<string, AnyReconciler>;
  /** Closes the connection to a cluster that another process takes over. */
  release(cluster: Cluster): void;
  close(): void;
} {
  const { store, installation, connect, ...overrides } = dependencies;
  const clouds = new Clouds(store, installation, connect);
  const workloadClusters = new WorkloadClusters(store, clouds);
  const startedAt = (overrides.now ?? Date.now)();
  const context: Context = {
    store,
    clusters: indexClusters(store),
    clouds,
    workloadClusters,
    now: Date.now,
    holds: () => true,
    attendedSince: () => startedAt,
    clusterKeys,
    userData,
    backupStore: (settings) => openStore(settings, settings.s3 && readSecret(store, settings.s3.secret)),
    ...overrides,
  };
  return {
    reconcilers: {
      provider: providerController(context),
      cluster: clusterController(context),
      credentials: credentialsController(context),
      schedule: backupScheduleController(context),
      restore: restoreController(context),
      hosted: hostedController(context),
      balancer: loadBalancerController(context),
      groups: securityGroupController(context),
      services: serviceController(context),
      pool: machinePoolController(context),
      autoscaler: autoscalerController(context),
      machine: machineController(context),
      backup: backupController(context),
      database: databaseController(context),
      deprecations: deprecationsController(context),
      installer: addonInstaller(context),
      addon: addonController(context),
      rollout: rolloutController(context),
      storage: storageController(context),
      backend: backendController(context),
      kept: keptController(context),
      members: membersController(context),
      access: accessRequestController(context),
    },
    release: (cluster) => workloadClusters.close(clusterId(cluster)),
    close: () => workloadClusters.closeAll(),
  };
}
