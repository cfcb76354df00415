// A PersistentVolume may be written by hand, and its values end up in paths, unit names and settings files.
import { isSealed, type SealKeys, unseal } from "../../../bootstrap/seal.js";
import { type Chap, chapPurpose } from "../driver.js";
import type { Connection } from "./connections.js";
import type { StageRequest } from "./protocol.js";
import { Refusal } from "./refusal.js";

const iscsiName = /^[a-z]\w*\.[\w.:-]{1,220}$/;

function checked(what: string, value: string | undefined, shape: RegExp): string {
  if (value !== undefined && shape.test(value)) return value;
  const way = "Compare the PersistentVolume with one that the driver has made.";
  throw new Refusal("INVALID_ARGUMENT", `the ${what} is missing or malformed. ${way}`);
}

export function checkedVolumeId({ volumeId }: { volumeId: string }): string {
  return checked("volume handle", volumeId, /^\w[\w-]{0,63}$/);
}

export function kubeletPath(path: string): string {
  return checked("path", path, /^\/var\/lib\/kubelet(\/\w[\w.~-]*)+$/);
}

/** A controller of an earlier edition, which may still lead, writes them plain. */
export function withOpenedSecrets(keys: SealKeys, request: StageRequest): StageRequest {
  const open = (value: string): string => (isSealed(value) ? unseal(keys, chapPurpose, value).toString() : value);
  const secrets = Object.entries(request.secrets).map(([key, value]) => [key, open(value)]);
  return { ...request, secrets: Object.fromEntries(secrets) };
}

export interface Staging {
  connection: Connection;
  chap: Chap;
  path: string;
  options: string[];
}

export function parseStageRequest(request: StageRequest): Staging {
  const { publishContext: route, secrets } = request;
  const mount = request.volumeCapability?.mount;
  if (!mount || !["", "ext4"].includes(mount.fsType)) {
    throw new Refusal("INVALID_ARGUMENT", "a volume can only be mounted as ext4. Use volumeMode Filesystem.");
  }
  return {
    connection: {
      volumeId: checkedVolumeId(request),
      portal: checked("portal", route.portal, /^\w[\w.-]*:\d+$/),
      target: checked("target", route.target, iscsiName),
      lun: checked("LUN", route.lun, /^\d+$/),
      initiator: checked("initiator's name", route.initiator, iscsiName),
      grant: checked("grant", route.grant, /^\w{1,64}$/),
    },
    chap: {
      user: checked("CHAP user from nodeStageSecretRef", secrets.user, /^[!-~]+$/),
      secret: checked("CHAP secret from nodeStageSecretRef", secrets.secret, /^[!-~]+$/),
    },
    path: kubeletPath(request.stagingTargetPath),
    options: mount.mountFlags,
  };
}
