import type { Client } from "../../kube/client/client.js";
import { Informer } from "../../kube/client/informer.js";
import { ignore } from "../../kube/client/transport.js";
import { Claims, PersistentVolumes, Pods, StorageClasses, VolumeAttachments } from "../../kube/objects/kinds.js";
import { isDeleting } from "../../kube/objects/objects.js";
import type { ClaimApi } from "../claims.js";
import { recordEvent } from "./events.js";

export function kubeClaims(client: Client, closed: AbortSignal, changed: () => void): ClaimApi {
  let informer: Informer<NonNullable<typeof Claims.type>> | undefined;
  return {
    async list() {
      informer ??= new Informer(client, Claims).onChange(changed).start(closed);
      return (await informer.synced(10_000)).list();
    },
    fetch: async () => ({ volumes: await client.list(PersistentVolumes), claims: await client.list(Claims) }),
    storageClass: (name) => client.get(StorageClasses, { name }),
    addVolume: async (volume) => void (await client.create(PersistentVolumes, volume).catch(ignore(409))),
    // An API server from before a restore refuses Events for a minute, as it holds a lease that the new etcd lacks.
    record: (claim, event) =>
      recordEvent(client, { ...claim, apiVersion: "v1", kind: Claims.kind }, event).catch(() => {}),

    async release({ metadata: { namespace, name }, spec: { volumeName } = {} }) {
      const users = (await client.list(Pods, { namespace })).filter(
        ({ metadata, spec, status }) =>
          spec?.nodeName &&
          ["Running", "Pending"].includes(String(status?.phase)) &&
          metadata.ownerReferences?.some(({ controller }) => controller) &&
          spec?.volumes?.some(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName === name),
      );
      // A pod that waits on a node keeps the dead mount there too. Its successor is sure to wait elsewhere only once the
      // PersistentVolume is gone.
      const isGone = !(await client.get(PersistentVolumes, { name: String(volumeName) }));
      for (const pod of users)
        if (!isDeleting(pod) && (isGone || pod.status?.phase === "Running")) await client.delete(Pods, pod.metadata);
      // A node fails the I/O that waits once its attachment is over. Until then the pod cannot end.
      for (const attachment of users.length > 0 ? await client.list(VolumeAttachments) : []) {
        if (attachment.spec.source.persistentVolumeName === volumeName && !isDeleting(attachment))
          await client.delete(VolumeAttachments, attachment.metadata);
      }
      return users.length === 0;
    },
  };
}
