// A manager and one cluster, `team-a/app`, as bare API servers, with the controllers that let members into it.
import { AccessRequests } from "../../src/api/access-request.js";
import { Clusters } from "../../src/api/cluster.js";
import { resources } from "../../src/api/crds.js";
import { guardrailsAddon, rewritesAddon } from "../../src/api/guardrails.js";
import { systemNamespace } from "../../src/api/names.js";
import { Providers } from "../../src/api/provider.js";
import { Tenants } from "../../src/api/tenant.js";
import { requestAccess } from "../../src/client/access.js";
import { render } from "../../src/controllers/addon/render.js";
import { createControllers } from "../../src/controllers/index.js";
import { writeKeys } from "../../src/controllers/secrets.js";
import { clusterRoleName } from "../../src/domain/tenant-access.js";
import { CachedStore } from "../../src/kube/client/store.js";
import { startController } from "../../src/kube/controller/controller.js";
import { Namespaces, Secrets } from "../../src/kube/objects/kinds.js";
import { rbac } from "../../src/kube/objects/rbac.js";
import { builtInAddons } from "../../src/manager/manifests/built-in-addons.js";
import { applyAll } from "../../src/manager/manifests/definitions.js";
import { memberRoleObjects } from "../../src/manager/manifests/roles.js";
import { waitFor, wallClock } from "../../src/time.js";
import { connectCluster } from "../../src/workload-cluster/kube/index.js";
import { startApiServer } from "./api-server.js";
import { startControlPlane } from "./control-plane.js";

export const app = { namespace: "team-a", name: "app" };

export const cloudRanges = ["198.18.0.0/16"];

const healthy = (name: string) => ({ name, ready: true, message: "healthy", version: "1.33.4", kinds: [] });

export async function startGuardedCluster(spec = {}) {
  const manager = await startApiServer({ crds: true });
  const plane = await startControlPlane(spec).catch(async (error) => {
    await manager.stop();
    throw error;
  });
  const running = new AbortController();
  const { client } = manager;
  await client.create(Namespaces, { metadata: { name: app.namespace } });
  // Everybody has an owner's rights in the manager, so what keeps strangers out here is the controller's own check.
  await applyAll(client, [
    ...memberRoleObjects,
    {
      apiVersion: `${rbac}/v1`,
      kind: "RoleBinding",
      metadata: { namespace: app.namespace, name: "everybody" },
      roleRef: { apiGroup: rbac, kind: "ClusterRole", name: clusterRoleName("owner") },
      subjects: [{ kind: "Group", name: "system:authenticated" }],
    },
  ]);
  await client.create(Secrets, { metadata: { namespace: systemNamespace, name: "provider-local" } });
  await client.create(Providers, { metadata: { name: "local" }, spec: { type: "local" } });
  await client.create(Clusters, { metadata: app, spec: { version: plane.cluster.spec.version } });
  // The guardrails are reported before they are installed, so that a test can see that the report is not enough.
  const installed = [healthy(guardrailsAddon)];
  const status = { endpoints: { api: { address: plane.address } }, addons: { installed } };
  const cluster = await client.patch(Clusters, app, { status }, { subresource: "status" });

  const store = new CachedStore(client, [...resources, { ...Secrets, onlyIn: systemNamespace }], () => {});
  await store.start(running.signal);
  await writeKeys(store, cluster, plane.keys);
  const { reconcilers, close } = createControllers({
    store,
    installation: "test",
    connect: () => ({ connectCluster }),
  });
  const queues = ["members", "access"].map((name) =>
    startController(reconcilers[name], { store, clock: wallClock, signal: running.signal }),
  );

  return {
    manager,
    plane,
    store,
    requests: () => client.list(AccessRequests),
    setMembers: (...members: object[]) =>
      client.apply(Tenants, { metadata: { name: app.namespace }, spec: { members } }),
    /** A client of the cluster, for whoever this client of the manager is. */
    enter: async (asker) => plane.clientWith({ token: (await requestAccess(asker, cluster)).token }),
    /** Resolves once owners have full rights, unless `limited` leaves out the Addon that those need. */
    async installGuardrails({ limited = false } = {}) {
      const catalogue = await builtInAddons([]);
      const target = { cluster, version: cluster.spec.version, cloudRanges, catalogue, readSecret: () => undefined };
      for (const name of limited ? [guardrailsAddon] : [guardrailsAddon, rewritesAddon]) {
        const addon = catalogue.find(({ metadata }) => metadata.name === name);
        const { objects, problem } = render({ addon, edition: "test" }, target);
        if (problem) throw new Error(problem);
        for (const object of objects) await plane.client.applyAny(object);
      }
      if (limited) return;
      const addons = { installed: [guardrailsAddon, rewritesAddon].map(healthy) };
      await client.patch(Clusters, app, { status: { addons } }, { subresource: "status" });
      const isFull = () => store.get(Clusters, app).status.members?.ownerRights === "full";
      await waitFor("owners' full rights", isFull, { timeoutMs: 90_000 });
    },
    async stop() {
      running.abort();
      close();
      await Promise.all(queues.map((queue) => queue.stop()));
      await Promise.all([manager.stop(), plane.stop()]);
    },
  };
}
