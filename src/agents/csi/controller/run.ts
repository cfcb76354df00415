// Does what the upstream sidecars would: provisions, attaches, expands and takes snapshots. It calls the
// backend directly.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { SealKeys } from "../../../bootstrap/seal.js";
import { coalesced } from "../../../concurrency.js";
import { messageOf } from "../../../errors.js";
import type { Client } from "../../../kube/client/client.js";
import { CachedStore } from "../../../kube/client/store.js";
import { hasCode } from "../../../kube/client/transport.js";
import { whileLeading } from "../../../kube/controller/election.js";
import { WorkQueue } from "../../../kube/controller/queue.js";
import { type Kind, type KubeObject, namespacedName, refOf } from "../../../kube/objects/objects.js";
import { connectSnapshots, connectVolumes } from "../../../providers/remote/storage.js";
import type { VolumeCredentials } from "../../../providers/storage.js";
import { changeLogger, log, untilStopped } from "../../runtime.js";
import {
  annotations,
  type Claim,
  Claims,
  driverNamespace,
  PersistentVolumes,
  StorageClasses,
  VolumeAttachments,
  VolumeSnapshotClasses,
  VolumeSnapshotContents,
  VolumeSnapshots,
} from "../driver.js";
import { reconcileAttachment } from "./attachments.js";
import { reconcileClaim } from "./claims.js";
import type { Context } from "./context.js";
import { contentNameFor } from "./decide-snapshot.js";
import { sealPlainSecrets } from "./plain-secrets.js";
import { reconcileContent, reconcileSnapshot } from "./snapshots.js";
import { surveySnapshots, surveyVolumes } from "./survey.js";
import { reconcileVolume } from "./volumes.js";

export interface ControllerSettings {
  nodeName: string;
  /** Holds a file for each of the `VolumeCredentials`. They are read for each pass, so new ones need no restart. */
  credentialsFolder: string;
  keys: SealKeys;
}

/** The API forgets an Event after an hour. */
const repeatEventsMs = 20 * 60_000;
const surveyEveryMs = 30_000;
/** While a claim waits for its volume to come back. */
const urgentSurveyEveryMs = 3000;

const kinds = [
  Claims,
  PersistentVolumes,
  StorageClasses,
  VolumeAttachments,
  VolumeSnapshots,
  VolumeSnapshotContents,
  VolumeSnapshotClasses,
];

export async function runController(client: Client, settings: ControllerSettings, stop: AbortSignal): Promise<void> {
  const logApi = changeLogger();
  const onError = (error: unknown): void => logApi(messageOf(error));
  const lease = { namespace: driverNamespace, name: "controller" };
  while (!stop.aborted) {
    await whileLeading({ client, lease, identity: settings.nodeName, onError }, stop, async (leading) => {
      log("leading");
      const store = new CachedStore(client, kinds, onError);
      await Promise.race([store.start(leading), untilStopped(leading)]);
      if (leading.aborted) return;
      const queues = startQueues(store, settings);
      await untilStopped(leading);
      await Promise.all(queues.map((queue) => queue.stop()));
    });
  }
}

function contextMaker(store: CachedStore, { credentialsFolder, keys }: ControllerSettings): () => Context {
  const read = (key: keyof VolumeCredentials): string => readFileSync(join(credentialsFolder, key), "utf8");
  const endpoint = () => ({ url: read("url"), ca: read("ca"), token: read("token") });
  // Most passes read one of these lists, and a new leader has a pass for every object.
  const listVolumes = coalesced(() => connectVolumes(endpoint()).list());
  const listSnapshots = coalesced(() => connectSnapshots(endpoint()).list());
  return () => ({
    store,
    backend: { ...connectVolumes(endpoint()), list: listVolumes },
    snapshots: { ...connectSnapshots(endpoint()), list: listSnapshots },
    account: read("account"),
    keys,
  });
}

const isLost = ({ metadata }: Claim): boolean => metadata.annotations?.[annotations.lostVolume] !== undefined;

function claimFailure(claim: Claim): string {
  if (!claim.spec?.volumeName) return "ProvisioningFailed";
  return isLost(claim) ? "VolumeLost" : "VolumeResizeFailed";
}

function startQueues(store: CachedStore, settings: ControllerSettings): WorkQueue[] {
  const context = contextMaker(store, settings);
  const claims = startQueue(store, Claims, {
    reconcile: (claim) => reconcileClaim(context(), claim),
    reason: claimFailure,
  });
  const volumes = startQueue(store, PersistentVolumes, {
    reconcile: (volume) => reconcileVolume(context(), volume),
    reason: ({ status }) => (status?.phase === "Released" ? "VolumeFailedDelete" : "VolumeCheckFailed"),
  });
  const attachments = startQueue(store, VolumeAttachments, {
    reconcile: (attachment) => reconcileAttachment(context(), attachment),
    reason: () => "AttachmentFailed",
  });
  const snapshots = startQueue(store, VolumeSnapshots, {
    reconcile: (snapshot) => reconcileSnapshot(context(), snapshot),
    reason: () => "SnapshotFailed",
  });
  const contents = startQueue(store, VolumeSnapshotContents, {
    reconcile: (content) => reconcileContent(context(), content),
    reason: () => "SnapshotFailed",
  });
  const volumeSurvey = startSurvey(
    () => surveyVolumes(context()),
    volumes,
    () => store.list(Claims).some(isLost),
  );
  const snapshotSurvey = startSurvey(() => surveySnapshots(context()), contents);
  const secretSurvey = startSurvey(() => sealPlainSecrets(context()).then(() => []), volumes);

  store.onChange(VolumeAttachments, ({ spec }, { gone }) => {
    if (gone && spec.source.persistentVolumeName) volumes.add(spec.source.persistentVolumeName);
  });
  store.onChange(Claims, ({ spec }) => {
    if (spec?.volumeName) volumes.add(spec.volumeName);
  });
  store.onChange(PersistentVolumes, ({ spec }, { gone }) => {
    claims.add(namespacedName({ name: "", ...spec?.claimRef }));
    if (gone) volumeSurvey.add("all");
  });
  store.onChange(StorageClasses, () => {
    for (const claim of store.list(Claims)) claims.add(namespacedName(claim.metadata));
  });
  store.onChange(VolumeSnapshots, (snapshot) => contents.add(contentNameFor(snapshot)));
  store.onChange(VolumeSnapshotContents, ({ spec }) => snapshots.add(namespacedName(spec.volumeSnapshotRef)));
  return [claims, volumes, attachments, snapshots, contents, volumeSurvey, snapshotSurvey, secretSurvey];
}

/** Runs a survey again and again, and hands the objects that it returns to their queue. */
function startSurvey(survey: () => Promise<KubeObject[]>, objects: WorkQueue, isUrgent?: () => boolean): WorkQueue {
  const logError = changeLogger();
  const pass = async (): Promise<number> => {
    for (const { metadata } of await survey()) objects.add(namespacedName(metadata));
    logError();
    return isUrgent?.() ? urgentSurveyEveryMs : surveyEveryMs;
  };
  const queue = new WorkQueue(pass, { gapMs: 250, onError: (_, error) => logError(messageOf(error)) });
  queue.add("all");
  return queue;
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
