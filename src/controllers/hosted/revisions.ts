// A new Sendan restarts no hosted control plane. Its pods take the new revision when they have to change anyway.
import type { Container, PodTemplateSpec } from "kubernetes-types/core/v1.js";
import type { Release } from "../../api/cluster.js";
import { sameJson } from "../../kube/merge-patch.js";
import type { KubeObject } from "../../kube/objects.js";
import { certificatesKey, versionKey } from "./pods.js";

type Workload = { spec?: { replicas?: number; template?: PodTemplateSpec } };

/** What a workload's image was chosen beside. Workloads of the first revision have no such mark. */
export function releaseMark(release: Release | undefined): string {
  return release && release.bootstrapRevision > 1 ? `${release.image} ${release.bootstrapRevision}` : "";
}

/** Whether they differ only by the revision that made them, and not in what the Cluster asks for. */
export function differsOnlyInRevision(live: KubeObject, wanted: KubeObject): boolean {
  const asked = ({ metadata, spec }: KubeObject & Workload): unknown => {
    const { initContainers = [], containers = [] } = spec?.template?.spec ?? {};
    const sized = ({ name }: Container): boolean => name === "etcd" || name === "kube-apiserver";
    const { image, resources } = [...initContainers, ...containers].find(sized) ?? {};
    const certificates = spec?.template?.metadata?.annotations?.[certificatesKey];
    return [metadata.annotations?.[versionKey], spec?.replicas, image, resources?.limits, certificates];
  };
  return sameJson(asked(live), asked(wanted));
}
