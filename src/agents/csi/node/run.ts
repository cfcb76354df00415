import { readSealKeys, sealKeysFile } from "../../../bootstrap/seal.js";
import { messageOf } from "../../../errors.js";
import type { Client } from "../../../kube/client/client.js";
import { pause } from "../../../time.js";
import { changeLogger, log, serveHealth } from "../../runtime.js";
import { driverName } from "../driver.js";
import { dropFencedConnections } from "./fenced.js";
import { onMachine } from "./machine.js";
import { hasOpenIscsi, openIscsi } from "./open-iscsi.js";
import { serve } from "./server.js";
import { userSpace } from "./user-space.js";

const checkEveryMs = 5000;

/** Serves the kubelet until `stop` aborts. It undoes nothing then, so mounted volumes do not notice a restart. */
export async function runNode(
  client: Client,
  { nodeName, healthPort }: { nodeName: string; healthPort: number },
  stop: AbortSignal,
): Promise<void> {
  const initiator = (await hasOpenIscsi()) ? openIscsi : userSpace;
  log(`volumes are attached with ${initiator === openIscsi ? "open-iscsi" : "qemu-storage-daemon"}`);
  let objection: string | undefined = "waiting for the kubelet to register the driver";
  const health = await serveHealth({ host: "127.0.0.1", port: healthPort }, () => objection);
  const close = await serve({
    socket: `/var/lib/kubelet/plugins_registry/${driverName}.sock`,
    nodeName,
    initiator,
    keys: readSealKeys(onMachine(sealKeysFile)),
    onRegistration({ pluginRegistered, error }) {
      objection = pluginRegistered ? undefined : `the kubelet refused the driver: ${error}`;
      log(objection ?? "registered with the kubelet");
    },
  });
  const logTrouble = changeLogger();
  for (; !stop.aborted; await pause(checkEveryMs, stop)) {
    await dropFencedConnections(client, initiator, nodeName).then(
      () => logTrouble(),
      (error) => logTrouble(messageOf(error)),
    );
  }
  health.close();
  await close();
}
