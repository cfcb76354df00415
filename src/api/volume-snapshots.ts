// Kubernetes' API for snapshots, snapshot.storage.k8s.io/v1. The add-on `csi` defines it in clusters, and serves it.
import { z } from "zod";
import type { KubeObject } from "../kube/objects/objects.js";
import { type Definition, definitionManifest, openApiSchema } from "./crds.js";
import { type Column, immutable, rules, time } from "./resource.js";

const text = z.string().min(1).max(253);
const handle = z.string().min(1).max(4096);
const fixed = immutable("make a new object");
const oneOf = (first: string, second: string) =>
  rules(
    { rule: `has(self.${first}) != has(self.${second})`, message: `must have one of ${first} and ${second}` },
    ...fixed["x-kubernetes-validations"],
  );

const driver = text.describe("The CSI driver that holds the snapshots.");
const deletionPolicy = z
  .enum(["Delete", "Retain"])
  .describe("Whether the snapshot's data is destroyed when its VolumeSnapshot is deleted.");
const readyToUse = z.boolean().optional().describe("Whether a claim can be made from it.");
const error = z
  .object({ message: z.string().optional(), time: time.optional() })
  .optional()
  .describe("Why it cannot be used. The driver goes on trying.");
const int64 = z.int().meta({ format: "int64" });

const snapshot = z.object({
  spec: z.object({
    source: z
      .object({
        persistentVolumeClaimName: text.optional().describe("The claim, in this namespace, to take a snapshot of."),
        volumeSnapshotContentName: text.optional().describe("A snapshot that exists, and that names this object."),
      })
      .meta(oneOf("persistentVolumeClaimName", "volumeSnapshotContentName")),
    volumeSnapshotClassName: text.optional().describe("If it is left out, the default class is filled in."),
  }),
  status: z
    .object({
      boundVolumeSnapshotContentName: text.optional().describe("The VolumeSnapshotContent that stands for its data."),
      creationTime: time.optional().describe("Every write that had been acknowledged by this time is in it."),
      readyToUse,
      restoreSize: z.string().optional().describe("The least that a claim which is made from it can ask for."),
      error,
    })
    .optional(),
});

const content = z.object({
  spec: z.object({
    driver,
    deletionPolicy,
    source: z
      .object({
        volumeHandle: handle.optional().describe("The backend's ID of the volume that it was taken of."),
        snapshotHandle: handle.optional().describe("The backend's ID of a snapshot that exists already."),
      })
      .meta(oneOf("volumeHandle", "snapshotHandle")),
    sourceVolumeMode: text.optional().describe("The volume's mode: Filesystem."),
    volumeSnapshotClassName: text.optional().describe("The class that it was taken with."),
    volumeSnapshotRef: z
      .object({
        apiVersion: z.string().optional(),
        kind: z.string().optional(),
        namespace: text,
        name: text,
        uid: z.string().optional(),
        resourceVersion: z.string().optional(),
        fieldPath: z.string().optional(),
      })
      .describe("The only VolumeSnapshot that may use it."),
  }),
  status: z
    .object({
      snapshotHandle: handle.optional().describe("The backend's ID of the snapshot."),
      creationTime: int64.optional().describe("When it was taken, in nanoseconds since 1970."),
      readyToUse,
      restoreSize: int64.optional().describe("Its size, in bytes."),
      error,
    })
    .optional(),
});

const snapshotClass = z.object({
  driver,
  deletionPolicy,
  parameters: z.record(z.string(), z.string()).optional().describe("For the driver. Sendan's takes none."),
});

export type VolumeSnapshot = KubeObject & z.output<typeof snapshot>;
export type VolumeSnapshotContent = KubeObject & z.output<typeof content>;
export type VolumeSnapshotClass = KubeObject & z.output<typeof snapshotClass>;

const ready: Column = { name: "ReadyToUse", jsonPath: ".status.readyToUse", type: "boolean" };
const size: Column = { name: "RestoreSize", jsonPath: ".status.restoreSize" };

function define(schema: z.ZodObject, { columns, ...names }: Omit<Definition, "apiVersion" | "schema">): KubeObject {
  const manifest = definitionManifest({
    ...names,
    apiVersion: "snapshot.storage.k8s.io/v1",
    schema: openApiSchema(schema),
    columns: [...columns, { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" }],
  });
  // The API server wants this on whatever is defined under k8s.io: where Kubernetes approved the API.
  const annotations = {
    "api-approved.kubernetes.io": "https://github.com/kubernetes-csi/external-snapshotter/pull/814",
  };
  return { ...manifest, metadata: { ...manifest.metadata, annotations } };
}

export const volumeSnapshotDefinitions: KubeObject[] = [
  define(snapshot.describe("A claim's volume as it was at one instant."), {
    kind: "VolumeSnapshot",
    plural: "volumesnapshots",
    shortNames: ["vs"],
    namespaced: true,
    columns: [
      ready,
      { name: "SourcePVC", jsonPath: ".spec.source.persistentVolumeClaimName" },
      size,
      { name: "SnapshotClass", jsonPath: ".spec.volumeSnapshotClassName" },
      { name: "SnapshotContent", jsonPath: ".status.boundVolumeSnapshotContentName", wide: true },
      { name: "CreationTime", jsonPath: ".status.creationTime", type: "date" },
    ],
  }),
  define(
    content.describe("A snapshot at the storage backend. It is to a VolumeSnapshot what a volume is to a claim."),
    {
      kind: "VolumeSnapshotContent",
      plural: "volumesnapshotcontents",
      shortNames: ["vsc", "vscs"],
      namespaced: false,
      columns: [
        ready,
        { ...size, type: "integer" },
        { name: "DeletionPolicy", jsonPath: ".spec.deletionPolicy" },
        { name: "VolumeSnapshot", jsonPath: ".spec.volumeSnapshotRef.name" },
        { name: "VolumeSnapshotNamespace", jsonPath: ".spec.volumeSnapshotRef.namespace" },
      ],
    },
  ),
  define(snapshotClass.describe("A way to take snapshots."), {
    kind: "VolumeSnapshotClass",
    plural: "volumesnapshotclasses",
    shortNames: ["vsclass", "vsclasses"],
    namespaced: false,
    columns: [
      { name: "Driver", jsonPath: ".driver" },
      { name: "DeletionPolicy", jsonPath: ".deletionPolicy" },
    ],
  }),
];
