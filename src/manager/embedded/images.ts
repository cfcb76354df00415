// How container images reach the local cloud's clusters.
import { Addons } from "../../api/addon.js";
import { listMachineImages, type MachineImage } from "../../images/catalog.js";
import { pushArchive, pushContainerImages, type RegistryTarget } from "../../images/registry.js";
import type { Client } from "../../kube/client/client.js";
import { registryTarget } from "../../providers/local/index.js";
import { builtInAddons, defaultImages } from "../manifests/built-in-addons.js";
import { type Home, homeAt } from "./home.js";

/** Puts an archive's images where one cluster's nodes pull from. Returns their references. */
export function loadImage(tarPath: string, clusterId: string): Promise<string[]> {
  return pushArchive(tarPath, { ...registryTarget(homeAt().cloud), prefix: `clusters/${clusterId}` });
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
