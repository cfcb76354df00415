import type * as core from "kubernetes-types/core/v1.js";
import type * as storage from "kubernetes-types/storage/v1.js";
import type { Happening } from "../kube/client/store.js";
import type { Named } from "../kube/objects/kinds.js";

type Claim = Named<core.PersistentVolumeClaim>;
type PersistentVolume = Named<core.PersistentVolume>;

/** What the archiver needs of a cluster to bring its volumes back. */
export interface ClaimApi {
  /** From memory. The first call begins to watch them. */
  list(): Promise<Claim[]>;
  /** Asks the API server, for the PersistentVolumes first. */
  fetch(): Promise<{ volumes: PersistentVolume[]; claims: Claim[] }>;
  storageClass(name: string): Promise<Named<storage.StorageClass> | undefined>;
  addVolume(volume: PersistentVolume): Promise<void>;
  /**
   * Ends what is left of a lost volume's use: its attachments, and the pods on nodes that a controller will make again.
   * Resolves to whether those pods have gone.
   */
  release(claim: Claim): Promise<boolean>;
  record(claim: Claim, event: Happening): Promise<void>;
}
