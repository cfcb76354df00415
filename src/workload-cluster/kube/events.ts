import { randomBytes } from "node:crypto";
import type { Client } from "../../kube/client/client.js";
import type { Happening } from "../../kube/client/store.js";
import { ignore } from "../../kube/client/transport.js";
import { Events } from "../../kube/objects/kinds.js";
import { type KubeObject, timestamp } from "../../kube/objects/objects.js";

/** An Event on an owner's object. A namespace that is being deleted takes none. */
export async function recordEvent(client: Client, object: KubeObject, happening: Happening): Promise<void> {
  const { apiVersion, kind, metadata } = object;
  const { name, namespace, uid } = metadata;
  const now = timestamp(Date.now());
  const event = {
    ...happening,
    metadata: { name: `${name.slice(0, 236)}.${randomBytes(8).toString("hex")}`, namespace },
    involvedObject: { apiVersion, kind, name, namespace, uid },
    source: { component: "sendan" },
    firstTimestamp: now,
    lastTimestamp: now,
  };
  await client.create(Events, event).catch(ignore(403, 404));
}
