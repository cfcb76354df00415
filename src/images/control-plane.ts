import { join } from "node:path";
import { kubernetesPrograms } from "../host/programs.js";
import type { Progress } from "../host/steps.js";
import { agentLayer, toolsLayer } from "./addons.js";
import { componentLayer } from "./components.js";
import { type Build, newestPackagesDate } from "./debian.js";
import { type ContainerImage, containerImage, type Layer, layerOfFiles } from "./oci.js";

/** What a control plane in containers runs: the default programs of a machine image. The lower two serve every version. */
export async function controlPlaneLayers(version: string, build: Build): Promise<Layer[]> {
  const programsLayer = (name: string, folder: string, programs: string[]): Promise<Layer> =>
    layerOfFiles(
      name,
      Object.fromEntries(programs.map((program) => [`/usr/local/bin/${program}`, { program: join(folder, program) }])),
    );
  const components = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
  return [
    await toolsLayer(build),
    await programsLayer("etcd", join(await componentLayer("etcd", undefined, build), "usr/bin"), ["etcd", "etcdutl"]),
    await programsLayer("control-plane", await kubernetesPrograms(version, build.progress), components),
  ];
}

/** The images of hosted control planes: etcd's, and one for each version. Each also has the tunnel's program. */
export async function hostedImages(
  versions: readonly string[],
  progress: Progress,
): Promise<{ etcd: ContainerImage; planes: Map<string, ContainerImage> }> {
  const build = { packagesDate: await newestPackagesDate(), progress };
  const agent = await agentLayer("tunnel");
  const withTunnel = (name: string, layers: Layer[]) =>
    containerImage(`images.sendan.test/sendan/${name}`, [...layers, agent], {});
  const planes = new Map<string, ContainerImage>();
  let lower: Layer[] = [];
  for (const version of versions) {
    const layers = await controlPlaneLayers(version, build);
    planes.set(version, withTunnel("control-plane", layers));
    lower = layers.slice(0, -1);
  }
  return { etcd: withTunnel("etcd", lower), planes };
}
