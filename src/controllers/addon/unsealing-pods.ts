// Gives a workload's pods the init container that opens their sealed Secrets.
import { createHash } from "node:crypto";
import type { Container, SecretVolumeSource, Volume } from "kubernetes-types/core/v1.js";
import { group } from "../../api/names.js";
import { sealKeysFile, unsealFolders } from "../../bootstrap/seal.js";
import type { Secret } from "../../kube/objects/kinds.js";
import { namespacedName } from "../../kube/objects/objects.js";
import { mounts, podTemplate, type Workload } from "./secret-uses.js";

/** On a pod template. Files are opened only when a pod starts, so new values need new pods. */
const digestAnnotation = `${group}/sealed-digest`;

/** With this type, a node that lacks the file starts no such pod, and makes no folder in its place. */
const keysVolume: Volume = { name: "sendan-seal-keys", hostPath: { path: sealKeysFile, type: "File" } };

interface SealedVolume {
  /** The name by which the pod's own containers know it. */
  name: string;
  sealed: Volume;
  secret: Secret;
}

export function withUnsealing(workload: Workload, sealed: Secret[], image: string): Workload {
  const secrets = sealed.filter((secret) => mounts(workload, secret));
  if (secrets.length === 0) return workload;
  const copy = structuredClone(workload);
  const template = podTemplate(copy);
  const pod = template?.spec;
  if (!pod?.volumes) return workload;

  const opened = pod.volumes.flatMap(({ name, secret: source }, index): SealedVolume[] => {
    const secret = secrets.find(({ metadata }) => metadata.name === source?.secretName);
    if (!source || !secret) return [];
    return [{ name, secret, sealed: { name: `sendan-sealed-${index}`, secret: required(source, secret) } }];
  });
  const isOpened = ({ name }: { name: string }): boolean => opened.some((volume) => volume.name === name);
  const containers = [...(pod.initContainers ?? []), ...pod.containers];
  for (const mount of containers.flatMap(({ volumeMounts }) => volumeMounts ?? []).filter(isOpened))
    mount.readOnly = true;
  pod.volumes = [
    ...pod.volumes.map((volume) => (isOpened(volume) ? { name: volume.name, emptyDir: { medium: "Memory" } } : volume)),
    ...opened.map(({ sealed }) => sealed),
    keysVolume,
  ];
  pod.initContainers = [unsealer(opened, image), ...(pod.initContainers ?? [])];
  const digest = createHash("sha256").update(JSON.stringify(secrets.map(({ data }) => data)));
  const annotations = { ...template?.metadata?.annotations, [digestAnnotation]: digest.digest("hex").slice(0, 16) };
  if (template) template.metadata = { ...template.metadata, annotations };
  return copy;
}

/** A pod that started before its Secret was there would never get the files. An optional key may still be missing. */
function required(source: SecretVolumeSource, { data = {} }: Secret): SecretVolumeSource {
  const { optional: _, ...rest } = source;
  return source.items?.some(({ key }) => !(key in data)) ? source : rest;
}

function unsealer(volumes: SealedVolume[], image: string): Container {
  return {
    name: "sendan-unseal",
    image,
    imagePullPolicy: "IfNotPresent",
    args: volumes.map(({ name, secret }) => `${name}=${namespacedName(secret.metadata)}`),
    // A Secret's files belong to root, and their modes mean the same only if the copies do too.
    securityContext: {
      runAsUser: 0,
      runAsGroup: 0,
      runAsNonRoot: false,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
    },
    resources: { requests: { cpu: "10m", memory: "32Mi" } },
    volumeMounts: [
      { name: keysVolume.name, mountPath: sealKeysFile, readOnly: true },
      ...volumes.flatMap(({ name, sealed }) => [
        { name: sealed.name, mountPath: `${unsealFolders.from}/${name}`, readOnly: true },
        { name, mountPath: `${unsealFolders.to}/${name}` },
      ]),
    ],
  };
}
