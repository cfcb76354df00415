import { InputError } from "../../errors.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { milliByteWarning } from "../usage.js";
import { findWorkloads, type Workload } from "../workloads.js";

export interface Choice {
  objects: readonly KubeObject[];
  /** From `-n`, and from the kubeconfig. */
  namespace?: string;
  defaultNamespace: string;
  /** The names of the workloads to size. Without it, all. */
  only?: readonly string[];
}

/** The part of a manifest that a run is about. */
export interface Scope {
  /** The namespace that the objects are meant for. */
  home: string;
  objects: KubeObject[];
  /** The workloads whose pods keep running, and those of them that are to be sized. */
  running: Workload[];
  sized: Workload[];
}

const shortLived = ["Job", "CronJob", "PodTemplate"];

export function chooseScope({ objects: all, namespace, defaultNamespace, only }: Choice): Scope {
  const named = new Set(findWorkloads(all).flatMap((workload) => workload.namespace ?? []));
  if (namespace === undefined && named.size > 1) {
    throw new InputError(`the manifest has workloads in ${[...named].join(" and ")}. Pick one namespace with -n.`);
  }
  const home = namespace ?? [...named][0] ?? defaultNamespace;
  const objects = all.filter(({ metadata }) => (metadata.namespace ?? home) === home);
  const running = findWorkloads(objects).filter(({ kind, operated }) => !operated && !shortLived.includes(kind));
  if (running.length === 0) {
    throw new InputError(
      `the manifest has no workload that keeps running in ${home}. Check -n, or size Jobs with: sendan rightsize recommend`,
    );
  }
  const unknown = only?.find((name) => !running.some((workload) => workload.name === name));
  if (unknown !== undefined) {
    throw new InputError(`--workload ${unknown}: the manifest has only ${running.map(({ name }) => name).join(", ")}.`);
  }
  // A mistaken request is reported with the advice, but under a limit of 0.3 bytes no pod would start.
  for (const { name, containers } of running) {
    for (const container of containers) {
      const question = milliByteWarning(container.resources.limits?.memory ?? "");
      if (question) throw new InputError(`${name}/${container.name}: limits.memory: ${question}`);
    }
  }
  return { home, objects, running, sized: running.filter(({ name }) => only?.includes(name) ?? true) };
}
