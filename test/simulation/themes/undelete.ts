import { Backups } from "../../../src/api/backup.js";
import { Clusters } from "../../../src/api/cluster.js";
import { DeletedClusters } from "../../../src/api/deleted-cluster.js";
import { Tenants } from "../../../src/api/tenant.js";
import { minorVersion } from "../../../src/api/versions.js";
import { returningCluster } from "../../../src/client/deleted.js";
import { isDeleting } from "../../../src/kube/objects/objects.js";
import type { StartTheme } from "./theme.js";

/** The cluster is deleted in the middle of whatever else happens to it, and brought back. */
export const undelete: StartTheme = (sim) => {
  const { api, random } = sim;
  const kept = () => api.list(DeletedClusters).find(({ status }) => !status?.undeletedAt);
  const manualFiles = () =>
    api.list(Backups).flatMap(({ spec, status }) => (spec.reason === "manual" && status?.takenAt ? status.key : []));

  /** Returns the name of what was written, unless a restore is about to give that data up. */
  async function write(): Promise<string | undefined> {
    const { spec, status } = sim.cluster();
    const { served } = sim.scene();
    const isPending = status.recovery || (spec.restore && !status.restoreIds?.includes(spec.restore.id));
    if (!served || isPending || (served.restore ?? served.replayed) !== status.restore?.id) return undefined;
    const name = `last-${api.version}`;
    await sim.faults.deploy(sim.id(), { name, replicas: 0 });
    // The rules pass over a cluster that is being deleted, and must have seen this write.
    sim.rules.check();
    return name;
  }

  async function deleteAndUndelete() {
    // Admission lets no cluster into a Tenant that is being deleted.
    if (api.list(Tenants).some(isDeleting)) return;
    const [id, files, written] = [sim.id(), manualFiles(), await write()];
    sim.note("USER deletes shop");
    api.delete(Clusters, sim.cluster().metadata);
    await sim.until("the cluster to go", () => !sim.cluster());
    await sim.run(random.between(0, random.pick([1000, 120_000])));

    const deleted = kept();
    const { spec, status } = deleted.spec.object;
    sim.note("USER undeletes shop");
    // A change of version can pass admission just before an API server of another one first serves.
    const last = status.apiVersion ?? spec.version;
    const fits = last <= spec.version && minorVersion(spec.version) <= minorVersion(last) + 1;
    api.create(Clusters, returningCluster(deleted, fits ? undefined : last));
    await sim.until("its return", () => sim.scene().served || sim.cluster().status?.hosted?.asleep);

    if (sim.id() !== id) sim.violate("it came back with another ID");
    const lost = files.find((key) => !manualFiles().includes(key) || !sim.files.has(key));
    if (lost) sim.violate(`it came back without its backup ${lost}`);
    const workloads = sim.scene().served?.content.workloads.map(({ name }) => name);
    const { restore } = sim.cluster().status;
    const isRestoredSince = restore && restore.cause !== "undeleted";
    if (written && !deleted.spec.noLastBackup && !isRestoredSince && workloads && !workloads.includes(written))
      sim.violate(`it came back without ${written}, its last write`);
  }

  return {
    actions: [deleteAndUndelete],
    *unfinished() {
      if (api.list(DeletedClusters).length > 0) yield "it is still on record as deleted";
    },
  };
};
