// Puts an owner's images where their cluster's nodes pull from, once no system pod can be given one.
import { type Addon, Addons } from "../../api/addon.js";
import { type Cluster, Clusters, clusterId } from "../../api/cluster.js";
import { defaultImageQuota, shortName } from "../../api/loaded-images.js";
import { Machines } from "../../api/machine.js";
import { clusterSelector } from "../../api/names.js";
import { Tenants } from "../../api/tenant.js";
import type { Context } from "../../controllers/context.js";
import { controlPlaneState } from "../../domain/control-plane/state.js";
import { Failure, InputError } from "../../errors.js";
import { mirrorName } from "../../images/archived-images.js";
import { type Archive, clusterRegistry, pushInspected, type RegistryAccess } from "../../images/registry.js";
import type { Client } from "../../kube/client/client.js";
import { toBytes } from "../../kube/objects/quantity.js";
import { formatSize } from "../../providers/storage.js";
import { waitFor } from "../../time.js";
import { type Ledger, type Loaded, sizesOf } from "./ledger.js";

export interface Loader {
  client: Client;
  workloadClusters: Pick<Context["workloadClusters"], "of">;
  ledger: Ledger;
  registry(): RegistryAccess;
}

/** They are all in one expression of the policy, which has a longest length. */
const mostNames = 300;

export async function imageQuota(client: Client, tenant: string): Promise<number> {
  return toBytes((await client.get(Tenants, { name: tenant }))?.spec.quota.images ?? defaultImageQuota);
}

/** One at a time for each Tenant. Every step is safe to repeat. */
export async function loadAsOwner(loader: Loader, cluster: Cluster, archive: Archive): Promise<void> {
  const { client, ledger } = loader;
  const [id, { name, namespace: tenant = "" }] = [clusterId(cluster), cluster.metadata];
  const names = [...new Set(archive.uploads.flatMap(({ reference }) => taggedName(reference) ?? []))];
  const before: Loaded = ledger.get(id) ?? { version: 1, tenant, names: [], sizes: {} };
  const after = {
    ...before,
    // A deleted cluster may have come back in another Tenant.
    tenant,
    names: [...new Set([...before.names, ...names])].sort(),
    sizes: { ...before.sizes, ...sizesOf(archive.uploads, id) },
  };
  await checkBounds(loader, before, after);

  const began = await steadyState(client, cluster);
  const { loadedImages } = await loader.workloadClusters.of(cluster);
  if (!loadedImages) throw new InputError(`${name} has no real machines, so it takes no images.`);
  const refuseTaken = (users: Map<string, string>): void => {
    const taken = names.find((one) => users.has(one) || one.startsWith("images.sendan.test/"));
    if (!taken) return;
    const cause = `${users.get(taken) ?? "Sendan"} uses that name, and would run your image with the system's rights`;
    throw new InputError(`cannot load ${taken} into ${name}: ${cause}.\nGive it another name with: docker tag`);
  };
  refuseTaken(await addonUsers(client, began.cluster));
  refuseTaken(await loadedImages.systemUsers());

  const record = async (loaded: Loaded): Promise<void> => {
    await ledger.set(id, loaded);
    await client.patch(Clusters, cluster.metadata, namesPatch(cluster, loaded), { subresource: "status" });
    await loadedImages.refuseInSystem(loaded.names);
  };
  await record(after);
  const isInForce = () => loadedImages.areRefused(names, began.apiServers);
  await waitFor(`${name}'s system namespaces to refuse these images`, isInForce, { intervalMs: 250 });

  await pushInspected(archive, clusterRegistry(loader.registry(), id), async () => {
    // A system pod may have been made, or older data restored, before the policy was in force.
    const users = await loadedImages.systemUsers();
    if (names.some((one) => users.has(one))) await record({ ...after, names: before.names });
    refuseTaken(users);
    const { cluster: now } = await steadyState(client, cluster);
    if (now.status?.restore?.id !== began.cluster.status?.restore?.id)
      throw new Failure(`${name} was restored meanwhile. Load the images again.`);
  });
}

/** The name under which a load sets a tag. `NAME:TAG@DIGEST` sets one too, though a pod that names it uses none. */
function taggedName(reference: string): string | undefined {
  const { registry, repository, tag } = mirrorName(reference);
  return tag && shortName(`${registry}/${repository}`);
}

/** A restore finds the names in the status. */
export function namesPatch({ metadata }: Cluster, { names }: Loaded): object {
  return { metadata: { uid: metadata.uid }, status: { loadedImages: names } };
}

async function checkBounds({ client, ledger }: Loader, before: Loaded, after: Loaded): Promise<void> {
  if (after.names.length > mostNames) {
    const cause = `a cluster takes images of ${mostNames} names, and these would make ${after.names.length}`;
    throw new InputError(`${cause}. Use new tags of the names in its status.loadedImages.`);
  }
  const { tenant } = after;
  const [used, wanted] = [ledger.bytesWith(tenant, before.sizes), ledger.bytesWith(tenant, after.sizes)];
  const limit = await imageQuota(client, tenant);
  if (wanted <= Math.max(limit, used)) return;
  const figures = `the limit is ${formatSize(limit)}, ${formatSize(used)} is used, and these add ${formatSize(wanted - used)}`;
  throw new InputError(`over the Tenant ${tenant}'s quota of images: ${figures}.\nAsk an administrator for more.`);
}

/** The cluster as it is now, if its API serves the data that it will keep. */
async function steadyState(client: Client, asked: Cluster): Promise<{ cluster: Cluster; apiServers: string[] }> {
  const cluster = await client.get(Clusters, asked.metadata);
  const { name, namespace } = asked.metadata;
  if (!cluster || cluster.metadata.uid !== asked.metadata.uid) throw new Failure(`${name} has been deleted.`);
  const state = controlPlaneState(cluster, await client.list(Machines, clusterSelector(cluster.metadata)));
  const isServing = state.apiServers.length > 0 && !state.asleep && cluster.status?.addons?.installed;
  if (isServing && state.isRestored("control-plane", cluster.status?.restore?.id))
    return { cluster, apiServers: state.apiServers };
  const cause = `${name} takes images only while its API serves, and it is not being restored`;
  throw new Failure(`${cause}.\nSee: sendan describe ${name} -n ${namespace}`);
}

/** The names that the cluster's add-ons take by a tag, also those whose pods are not there yet. */
async function addonUsers(client: Client, { status }: Cluster): Promise<Map<string, string>> {
  const own = [...(status?.addons?.installed ?? []), ...(status?.addons?.postponed ?? [])].map(({ name }) => name);
  const addons = (await client.list(Addons)).filter(({ metadata }) => own.includes(metadata.name));
  return new Map(
    addons.flatMap((addon) =>
      imagesNamedIn(addon).map((image) => [shortName(image) ?? "", `the Addon ${addon.metadata.name}`] as const),
    ),
  );
}

function imagesNamedIn({ spec }: Addon): string[] {
  return [spec, ...(spec.versions ?? [])].flatMap(({ manifests = "", values = {} }) => [
    ...Array.from(manifests.matchAll(/\bimage"?: *["']?([\w./:@-]+)/g), ([, image = ""]) => image),
    ...Object.entries(values).flatMap(([key, value]) => (/image/i.test(key) ? value : [])),
  ]);
}
