// Does what the upstream sidecars would: provisions, attaches and expands. It calls the backend directly.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../../errors.js";
import type { Client } from "../../../kube/client/client.js";
import { CachedStore } from "../../../kube/client/store.js";
import { hasCode } from "../../../kube/client/transport.js";
import { whileLeading } from "../../../kube/controller/election.js";
import { WorkQueue } from "../../../kube/controller/queue.js";
import { type Kind, type KubeObject, namespacedName, refOf } from "../../../kube/objects/objects.js";
import { connectVolumes } from "../../../providers/remote/storage.js";
import type { VolumeCredentials } from "../../../providers/storage.js";
import { changeLogger, log, untilStopped } from "../../runtime.js";
import { Claims, driverNamespace, PersistentVolumes, StorageClasses, VolumeAttachments } from "../driver.js";
import { reconcileAttachment } from "./attachments.js";
import { reconcileClaim } from "./claims.js";
import type { Context } from "./context.js";
import { reconcileVolume } from "./volumes.js";

export interface ControllerSettings {
  nodeName: string;
  /** Holds a file for each of the `VolumeCredentials`. They are read for each pass, so new ones need no restart. */
  credentialsFolder: string;
}

/** The API forgets an Event after an hour. */
const repeatEventsMs = 20 * 60_000;

export async function runController(client: Client, settings: ControllerSettings, stop: AbortSignal): Promise<void> {
  const logApi = changeLogger();
  const onError = (error: unknown): void => logApi(messageOf(error));
  const lease = { namespace: driverNamespace, name: "controller" };
  while (!stop.aborted) {
    await whileLeading({ client, lease, identity: settings.nodeName, onError }, stop, async (leading) => {
      log("leading");
      const store = new CachedStore(client, [Claims, PersistentVolumes, StorageClasses, VolumeAttachments], onError);
      await Promise.race([store.start(leading), untilStopped(leading)]);
      if (leading.aborted) return;
      const queues = startQueues(store, settings);
      await untilStopped(leading);
      await Promise.all(queues.map((queue) => queue.stop()));
    });
  }
}

function startQueues(store: CachedStore, { credentialsFolder }: ControllerSettings): WorkQueue[] {
  const context = (): Context => {
    const read = (key: keyof VolumeCredentials): string => readFileSync(join(credentialsFolder, key), "utf8");
    const backend = connectVolumes({ url: read("url"), ca: read("ca"), token: read("token") });
    return { store, backend, account: read("account") };
  };
  const claims = startQueue(store, Claims, {
    reconcile: (claim) => reconcileClaim(context(), claim),
    reason: (claim) => (claim.spec?.volumeName ? "VolumeResizeFailed" : "ProvisioningFailed"),
  });
  const volumes = startQueue(store, PersistentVolumes, {
    reconcile: (volume) => reconcileVolume(context(), volume),
    reason: () => "VolumeFailedDelete",
  });
  const attachments = startQueue(store, VolumeAttachments, {
    reconcile: (attachment) => reconcileAttachment(context(), attachment),
    reason: () => "AttachmentFailed",
  });
  store.onChange(VolumeAttachments, ({ spec }, { gone }) => {
    if (gone && spec.source.persistentVolumeName) volumes.add(spec.source.persistentVolumeName);
  });
  store.onChange(StorageClasses, () => {
    for (const claim of store.list(Claims)) claims.add(namespacedName(claim.metadata));
  });
  return [claims, volumes, attachments];
}

interface Job<T> {
  /** Returns when to look again, if ever. What it throws becomes a Warning on the object, and is tried again. */
  reconcile(object: T): Promise<number | undefined>;
  reason(object: T): string;
}

function startQueue<T extends KubeObject>(store: CachedStore, kind: Kind<T>, { reconcile, reason }: Job<T>): WorkQueue {
  const warned = new Map<string, { message: string; at: number }>();
  const onError = (key: string, error: unknown): void => {
    const [object, last, message] = [store.get(kind, refOf(key)), warned.get(key), messageOf(error)];
    const raced = hasCode(error, 404, 409);
    if (!object || raced || (last?.message === message && Date.now() - last.at < repeatEventsMs)) return;
    warned.set(key, { message, at: Date.now() });
    log(`${kind.kind} ${key}: ${message}`);
    store.record(object, { type: "Warning", reason: reason(object), message });
  };
  const pass = async (key: string): Promise<number | undefined> => {
    const object = store.get(kind, refOf(key));
    const againMs = object && (await reconcile(object));
    warned.delete(key);
    return againMs;
  };
  const queue = new WorkQueue(pass, { firstRetryMs: 250, longestRetryMs: 5000, onError });
  store.onChange(kind, ({ metadata }) => queue.add(namespacedName(metadata)));
  for (const { metadata } of store.list(kind)) queue.add(namespacedName(metadata));
  return queue;
}
