// How container images reach the local cloud's clusters.
import { Addons } from "../../api/addon.js";
import type { ImageService } from "../../archiver/images/server.js";
import { listMachineImages, type MachineImage } from "../../images/catalog.js";
import { clusterRegistry, pushArchive, pushContainerImages, type RegistryTarget } from "../../images/registry.js";
import type { Client } from "../../kube/client/client.js";
import { credentialsFromFiles } from "../../kube/client/in-cluster.js";
import { loadsFolder, registryTarget } from "../../providers/local/index.js";
import { builtInAddons, defaultImages } from "../manifests/built-in-addons.js";
import { apiHosts } from "./api-access.js";
import { findInstallation, type Home, homeAt, requireInstallation } from "./home.js";
import { certFile, keyFile } from "./state.js";

/** Puts an archive's images where one cluster's nodes pull from. Returns their references. */
export function loadImage(tarPath: string, clusterId: string): Promise<string[]> {
  return pushArchive(tarPath, clusterRegistry(registryTarget(homeAt().cloud), clusterId));
}

/** Whether the manager at this address is that of this user's own home. */
export function isManagerHere(server: string): boolean {
  const state = findInstallation()?.state;
  const { hostname, port } = new URL(server);
  return state !== undefined && state.ports.api === Number(port) && apiHosts(state).includes(hostname);
}

/** Takes archives at `ADDRESS:PORT`. It has the API's certificate, so a kubeconfig for the one is good for the other. */
export function imageService(at: string): ImageService {
  const { home, state } = requireInstallation();
  const [address = "", port] = at.split(":");
  const certificate = credentialsFromFiles({
    cert: certFile(state, "kube-apiserver"),
    key: keyFile(state, "kube-apiserver"),
  });
  const registry = () => registryTarget(home.cloud);
  return { address, port: Number(port), certificate, folder: loadsFolder(home.cloud), registry };
}

/** Where the nodes of all clusters look for an image. */
export function sharedRegistry(home: Home = homeAt()): RegistryTarget {
  return { ...registryTarget(home.cloud), prefix: "shared" };
}

/** Pushes the add-ons of each version's default machine image to the local registry, and returns those images. */
export async function pushAddonImages(home: Home): Promise<MachineImage[]> {
  const defaults = defaultImages(await listMachineImages());
  for (const image of defaults) await pushContainerImages(image, sharedRegistry(home));
  return defaults;
}

export async function applyAddons(client: Client, pushed: MachineImage[]): Promise<void> {
  for (const addon of await builtInAddons(pushed)) await client.apply(Addons, addon);
}
