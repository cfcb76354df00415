// Nodes keep the images that owners have loaded through a restore, while the restored data may be from before the load.
import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import protobuf from "protobufjs";
import { isSystemNamespace } from "../../api/guardrails.js";
import { shortName } from "../../api/loaded-images.js";
import { base64, decoded, deleteEntry, type Entry, readEntries, writeEntries } from "../../kube/client/etcd-entries.js";
import type { Transport } from "../../kube/client/transport.js";
import { clusterWide } from "../../kube/objects/kinds.js";
import { type AnyObject, type KubeObject, timestamp } from "../../kube/objects/objects.js";
import { type ImageFields, imagePolicy, imagesOf } from "./image-policy.js";

/** The few fields that are read of what an API server stores. The wrapper's field 2 holds the object. */
const stored = `
syntax = "proto2";
message StoredNamespace { optional Namespace object = 2; }
message Namespace { optional Metadata metadata = 1; }
message Metadata { optional string name = 1; map<string, string> labels = 11; }

message StoredPod { optional Pod object = 2; }
message Pod { optional PodSpec spec = 2; }
message PodSpec {
  repeated Volume volumes = 1;
  repeated Container containers = 2;
  repeated Container initContainers = 20;
  repeated Ephemeral ephemeralContainers = 34;
}
message Container { optional string image = 2; }
message Ephemeral { optional Container common = 1; }
message Volume { optional Source source = 2; }
message Source { optional ImageSource image = 30; }
message ImageSource { optional string reference = 1; }
`;

interface StoredPod {
  spec: Pick<ImageFields, "containers" | "initContainers"> & {
    ephemeralContainers?: { common: { image?: string } }[];
    volumes?: { source: { image?: { reference?: string } } }[];
  };
}

/** The bytes `k8s\0` come before the wrapper. */
const prefixBytes = 4;

/**
 * Works on a restored etcd before any API server reads it. It puts the present policy there, and takes out the system
 * pods that the policy would have refused, since a kubelet starts a stored pod with no admission.
 */
export async function keepImagesOutOfSystem(etcd: Transport, names: string[]): Promise<void> {
  if (names.length === 0) return;
  const { root } = protobuf.parse(stored);
  const read = <T>(type: string, { value }: Entry): T => {
    const message = root.lookupType(type);
    return message.toObject(message.decode(Buffer.from(value, "base64").subarray(prefixBytes))).object;
  };
  await writeEntries(etcd, Readable.from(imagePolicy(names).map(asEntry)));
  for await (const entry of readEntries(etcd, "/registry/namespaces/")) {
    const namespace = read<KubeObject>("StoredNamespace", entry);
    if (!isSystemNamespace(namespace)) continue;
    for await (const pod of readEntries(etcd, `/registry/pods/${namespace.metadata.name}/`)) {
      const { spec } = read<StoredPod>("StoredPod", pod);
      const images = imagesOf({
        ...spec,
        ephemeralContainers: spec.ephemeralContainers?.map(({ common }) => common),
        volumes: spec.volumes?.map(({ source }) => source),
      });
      if (images.some((image) => names.includes(shortName(image) ?? ""))) await deleteEntry(etcd, decoded(pod.key));
    }
  }
}

/** An API server reads JSON from etcd as well as protobuf. */
export function asEntry(object: AnyObject): Entry {
  const { plural } = clusterWide(String(object.apiVersion), String(object.kind));
  const metadata = { ...object.metadata, uid: randomUUID(), generation: 1, creationTimestamp: timestamp(Date.now()) };
  return {
    key: base64(`/registry/${plural}/${metadata.name}`),
    value: base64(JSON.stringify({ ...object, metadata })),
  };
}
