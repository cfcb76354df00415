// The embedded manager's storage backend, which stands on the local cloud's services address.

import { networkInterfaces } from "node:os";
import { systemNamespace } from "../../api/names.js";
import { Failure } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import { Secrets, secretWith } from "../../kube/objects/kinds.js";
import { cloudLayout } from "../../providers/local/layout.js";
import { hasNamespace } from "../../providers/local/network.js";
import { connectStorage } from "../../providers/remote/storage.js";
import { readStorageEndpoint } from "../../providers/tgt/index.js";
import type { Home } from "./home.js";
import { untilServiceReady } from "./readiness.js";

/** What the Provider `local` is made with. */
export const localStorage = { secret: "storage-local", limits: { capacity: "20Gi" } };

/** The last step in making the network gives the host's end of the link its address, so that is what is checked. */
export function isCloudNetworkUp(home: Home): boolean {
  const layout = cloudLayout(home.cloud);
  return hasNamespace(layout) && layout.name in networkInterfaces();
}

type StorageEndpoint = NonNullable<ReturnType<typeof readStorageEndpoint>>;

export function untilStorageServes(home: Home): Promise<StorageEndpoint> {
  return untilServiceReady(home, ["storage"], async () => {
    const found = readStorageEndpoint(home.storage);
    if (!found) throw new Failure("it has not made its keys");
    await connectStorage(found).describe();
    return found;
  });
}

/** Gives the controllers the backend's credentials. */
export async function publishStorage(client: Client, endpoint: StorageEndpoint): Promise<void> {
  await client.apply(Secrets, secretWith({ namespace: systemNamespace, name: localStorage.secret }, endpoint));
}
