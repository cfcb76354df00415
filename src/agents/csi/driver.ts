// What the controller and the nodes agree on.

import type * as core from "kubernetes-types/core/v1.js";
import type * as storage from "kubernetes-types/storage/v1.js";
import type { Named } from "../../kube/objects/kinds.js";
import { clusterWide } from "../../kube/objects/kinds.js";

export const driverName = "csi.sendan.dev";

/** Holds each volume's CHAP Secret, and the controller's Lease. */
export const driverNamespace = "sendan-csi";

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

export type Claim = Named<core.PersistentVolumeClaim>;
export type PersistentVolume = Named<core.PersistentVolume>;
export type StorageClass = Named<storage.StorageClass>;
export type VolumeAttachment = Named<storage.VolumeAttachment>;

export { Claims, PersistentVolumes, StorageClasses } from "../../kube/objects/kinds.js";
export const VolumeAttachments = clusterWide<VolumeAttachment>("storage.k8s.io/v1", "VolumeAttachment");
