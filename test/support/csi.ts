// The CSI controller in this process, between a real API server and a real backend.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { runController } from "../../src/agents/csi/controller/run.js";
import type { Client } from "../../src/kube/client/client.js";
import type { VolumeCredentials } from "../../src/providers/storage.js";
import { keysOf } from "./seal.js";

export async function startCsiController(client: Client, credentials: VolumeCredentials) {
  const credentialsFolder = await mkdtemp(join(tmpdir(), "sendan-csi-"));
  for (const [key, value] of Object.entries(credentials)) await writeFile(join(credentialsFolder, key), value);
  const start = (nodeName: string) => {
    const stopped = new AbortController();
    const running = runController(
      client,
      { nodeName, credentialsFolder, keys: keysOf("control-plane") },
      stopped.signal,
    );
    return () => {
      stopped.abort();
      return running;
    };
  };
  let stop = start("first");
  return {
    /** Does something that the controller only finds when it comes back, on another machine. */
    async whileDown<T>(work: () => Promise<T>) {
      await stop();
      return work().finally(() => {
        stop = start("second");
      });
    },
    async stop() {
      await stop();
      await rm(credentialsFolder, { recursive: true });
    },
  };
}
