// A node that was frozen or cut off wakes with connections that the backend has fenced. Their I/O would wait for ever,
// and with it the pods that the kubelet has to stop.
import { createHash } from "node:crypto";
import type { Client } from "../../../kube/client/client.js";
import { log } from "../../runtime.js";
import { driverName, VolumeAttachments } from "../driver.js";
import { connectedVolumes, type Initiator, loadConnection } from "./connections.js";

/** The name that Kubernetes gives a VolumeAttachment. */
function attachmentName(volumeId: string, nodeName: string): string {
  return `csi-${createHash("sha256").update(`${volumeId}${driverName}${nodeName}`).digest("hex")}`;
}

/** Ends each connection whose attachment the API says is over. While the API does not answer, none is ended. */
export async function dropFencedConnections(client: Client, initiator: Initiator, nodeName: string): Promise<void> {
  for (const volumeId of await connectedVolumes()) {
    const connection = await loadConnection(volumeId);
    if (!connection) continue;
    const attachment = await client.get(VolumeAttachments, { name: attachmentName(volumeId, nodeName) });
    if (attachment?.status?.attachmentMetadata?.grant === connection.grant) continue;
    const stagedAgain = (await loadConnection(volumeId))?.grant !== connection.grant;
    if (stagedAgain || !(await initiator.isConnected(connection))) continue;
    log(`volume ${volumeId} was taken from this node: what was not yet written is dropped`);
    await initiator.disconnect(connection);
  }
}
