import { join } from "node:path";
import { kubernetesPrograms } from "../host/programs.js";
import { toolsLayer } from "./addons.js";
import { type Build, debianRoot } from "./debian.js";
import { machineRecipe } from "./machine.js";
import { type Layer, layerOfFiles } from "./oci.js";

/** What a control plane in containers runs: the very programs of the machine image. The lower two serve every version. */
export async function controlPlaneLayers(version: string, build: Build): Promise<Layer[]> {
  const layerOf = (name: string, folder: string, programs: string[]): Promise<Layer> =>
    layerOfFiles(
      name,
      Object.fromEntries(programs.map((program) => [`/usr/local/bin/${program}`, { program: join(folder, program) }])),
    );
  const components = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
  return [
    await toolsLayer(build),
    await layerOf("etcd", join(await debianRoot(machineRecipe, build), "usr/bin"), ["etcd", "etcdutl"]),
    await layerOf("control-plane", await kubernetesPrograms(version, build.progress), components),
  ];
}
