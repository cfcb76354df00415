// What the controller and the nodes agree on.

import type * as core from "kubernetes-types/core/v1.js";
import type * as storage from "kubernetes-types/storage/v1.js";
import { group } from "../../api/names.js";
import type { VolumeSnapshot, VolumeSnapshotClass, VolumeSnapshotContent } from "../../api/volume-snapshots.js";
import { clusterWide, type Named, namespaced } from "../../kube/objects/kinds.js";

export const driverName = "csi.sendan.dev";

/** Holds each volume's CHAP Secret, and the controller's Lease. */
export const driverNamespace = "sendan-csi";

export const annotations = {
  /** On a released PersistentVolume: when the backend destroys its data. The guardrails know this name too. */
  keptUntil: `${driverName}/kept-until`,
  /** On a claim, and from there on its PersistentVolume: the data is not kept once the claim is deleted. */
  ephemeral: `${driverName}/ephemeral`,
  /** On a claim: the ID of its volume, which the backend does not have. */
  lostVolume: `${driverName}/lost-volume`,
};

/** As `kept-until`, for a volume whose claim nobody is known to have deleted. */
export const untilDeleted = "deleted";

/** A VolumeAttachment's metadata, which the kubelet hands to the node as the publish context. Nothing in it is secret. */
export type Route = {
  /** As `address:port`. */
  portal: string;
  target: string;
  lun: string;
  initiator: string;
  /** Differs for each attachment, so that a node can tell a connection that has been fenced from the present one. */
  grant: string;
};

/** The keys of a volume's Secret, which the kubelet hands to the node. */
export type Chap = { user: string; secret: string };

/** What its values are sealed for. A node is not told the Secret's name. */
export const chapPurpose = "CHAP";

export type Claim = Named<core.PersistentVolumeClaim>;
export type PersistentVolume = Named<core.PersistentVolume>;
export type StorageClass = Named<storage.StorageClass>;
export type VolumeAttachment = Named<storage.VolumeAttachment>;

export { Claims, PersistentVolumes, StorageClasses, VolumeAttachments } from "../../kube/objects/kinds.js";

/** Such a claim is filled by the manager's archiver, which alone can read the store. */
export function isFromBackup({ spec }: Claim): boolean {
  const { apiGroup, kind, namespace } = spec?.dataSourceRef ?? {};
  return apiGroup === group && kind === "Backup" && !namespace;
}

export type { VolumeSnapshot, VolumeSnapshotClass, VolumeSnapshotContent };
export const snapshotGroup = "snapshot.storage.k8s.io";
export const VolumeSnapshots = namespaced<VolumeSnapshot>(`${snapshotGroup}/v1`, "VolumeSnapshot");
export const VolumeSnapshotContents = clusterWide<VolumeSnapshotContent>(
  `${snapshotGroup}/v1`,
  "VolumeSnapshotContent",
);
export const VolumeSnapshotClasses = clusterWide<VolumeSnapshotClass>(`${snapshotGroup}/v1`, "VolumeSnapshotClass");
