import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "yaml";
import type { Addon } from "../../api/addon.js";
import { packageRoot } from "../../host/paths.js";
import type { MachineImage } from "../../images/catalog.js";

type Images = Pick<MachineImage, "version" | "containerImages">[];

/** The Addons in addons/. For each Kubernetes version, `values.image` is the container image of the Addon's name. */
export async function builtInAddons(images: Images): Promise<Addon[]> {
  const folder = join(packageRoot, "addons");
  const files = (await readdir(folder)).filter((name) => name.endsWith(".yaml")).sort();
  return Promise.all(files.map(async (file) => withImages(parse(await readFile(join(folder, file), "utf8")), images)));
}

/** The first image of each version, which is its default. */
export function defaultImages(built: MachineImage[]): MachineImage[] {
  return built.filter((image) => image === built.find(({ version }) => version === image.version));
}

function withImages(addon: Addon, images: Images): Addon {
  const versions = images.flatMap(({ version, containerImages }) => {
    const image = containerImages[addon.metadata.name];
    return image ? [{ version, values: { image } }] : [];
  });
  return { ...addon, spec: { ...addon.spec, versions } };
}
