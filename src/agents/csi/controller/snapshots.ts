import { isDeepStrictEqual } from "node:util";
import { Failure, messageOf } from "../../../errors.js";
import { hasCode } from "../../../kube/client/transport.js";
import { type Kind, namespacedName, timestamp } from "../../../kube/objects/objects.js";
import {
  Claims,
  driverName,
  type VolumeSnapshot,
  type VolumeSnapshotClass,
  VolumeSnapshotClasses,
  type VolumeSnapshotContent,
  VolumeSnapshotContents,
  VolumeSnapshots,
} from "../driver.js";
import { boundVolume, type Context, finalizer, hasFinalizer, setFinalizer } from "./context.js";
import {
  contentNameFor,
  heldFor,
  nextContentStep,
  nextSnapshotStep,
  type SeenSnapshot,
  snapshotNameFor,
} from "./decide-snapshot.js";

const againMs = 1000;

function observe({ store }: Context, snapshot: VolumeSnapshot): SeenSnapshot {
  const { namespace, name } = snapshot.metadata;
  const claim = store.get(Claims, { namespace, name: snapshot.spec.source.persistentVolumeClaimName ?? "" });
  const beingMade = store.list(Claims, { namespace }).filter(hasFinalizer);
  return {
    snapshot,
    classes: store.list(VolumeSnapshotClasses),
    content: store.get(VolumeSnapshotContents, { name: contentNameFor(snapshot) }),
    source: boundVolume(store, claim),
    neededBy: beingMade.find(
      ({ spec }) => spec?.dataSourceRef?.kind === VolumeSnapshots.kind && spec.dataSourceRef.name === name,
    )?.metadata.name,
  };
}

/** Takes one step. The write that it makes triggers the next pass. */
export function reconcileSnapshot(context: Context, snapshot: VolumeSnapshot): Promise<number | undefined> {
  const { store, snapshots } = context;
  const step = nextSnapshotStep(observe(context, snapshot));
  return reportingErrors(context, VolumeSnapshots, snapshot, async () => {
    switch (step?.do) {
      case "refuse":
        throw new Failure(step.why);
      case "wait":
        return againMs;
      case "hold":
        if (step.className) {
          // A backend that has no snapshots says so now, or the finalizer could never be taken off again.
          await snapshots.list();
          await store.patch(VolumeSnapshots, snapshot.metadata, { spec: { volumeSnapshotClassName: step.className } });
        }
        await setFinalizer(context, VolumeSnapshots, store.get(VolumeSnapshots, snapshot.metadata) ?? snapshot, true);
        return undefined;
      case "take":
        return take(context, snapshot, step.snapshotClass, step.volume);
      case "bind": {
        const { metadata } = step.content;
        const spec = { volumeSnapshotRef: { uid: snapshot.metadata.uid } };
        await store.patch(VolumeSnapshotContents, metadata, {
          metadata: { resourceVersion: metadata.resourceVersion },
          spec,
        });
        return undefined;
      }
      case "report":
        return writeStatus(context, VolumeSnapshots, snapshot, step.status);
      case "delete-content":
        await store.delete(VolumeSnapshotContents, step.content);
        return undefined;
      case "discard":
      case "let-go": {
        const unfinished = step.do === "discard" ? await findAtBackend(context, snapshot) : undefined;
        // One without an owner has been retained.
        if (unfinished?.owner) await snapshots.delete(unfinished.id);
        await setFinalizer(context, VolumeSnapshots, snapshot, false);
        return undefined;
      }
    }
  });
}

async function findAtBackend({ snapshots }: Context, { metadata }: VolumeSnapshot) {
  return (await snapshots.list()).find(({ name }) => name === snapshotNameFor(metadata.uid));
}

async function take(
  context: Context,
  snapshot: VolumeSnapshot,
  { metadata: { name: className }, deletionPolicy }: VolumeSnapshotClass,
  claimsVolume: string | undefined,
): Promise<number | undefined> {
  const { store, snapshots } = context;
  const { namespace = "", name, uid } = snapshot.metadata;
  // Once it is begun, it is finished even if its claim goes.
  const volume = (await findAtBackend(context, snapshot))?.volume ?? claimsVolume;
  if (!volume) {
    const claim = snapshot.spec.source.persistentVolumeClaimName;
    throw new Failure(`waiting for the claim ${claim} to be bound to a volume of ${driverName}.`);
  }
  const { takenAt } = await snapshots.create({
    name: snapshotNameFor(uid),
    volume,
    owner: namespacedName(snapshot.metadata),
  });
  if (!takenAt) return writeStatus(context, VolumeSnapshots, snapshot, { readyToUse: false }).then(() => againMs);
  const { apiVersion, kind } = VolumeSnapshots;
  await store.create(VolumeSnapshotContents, {
    metadata: { name: contentNameFor(snapshot), finalizers: [finalizer] },
    spec: {
      driver: driverName,
      deletionPolicy,
      source: { volumeHandle: volume },
      sourceVolumeMode: "Filesystem",
      volumeSnapshotClassName: className,
      volumeSnapshotRef: { apiVersion, kind, namespace, name, uid },
    },
  });
  store.record(snapshot, { type: "Normal", reason: "SnapshotCreated", message: `took the snapshot at ${takenAt}` });
  return undefined;
}

export async function reconcileContent(context: Context, content: VolumeSnapshotContent): Promise<undefined> {
  const { store, snapshots } = context;
  if (content.spec.driver !== driverName) return;
  // A backend that is away says nothing about the snapshot, so that is no error for the status.
  const held = heldFor(content, await snapshots.list());
  const step = nextContentStep({ content, held, snapshot: store.get(VolumeSnapshots, content.spec.volumeSnapshotRef) });
  await reportingErrors(context, VolumeSnapshotContents, content, async () => {
    if (step?.do === "refuse") throw new Failure(step.why);
    if (step?.do === "report") await writeStatus(context, VolumeSnapshotContents, content, step.status);
    if (step?.do === "abandon") await store.delete(VolumeSnapshotContents, content);
    if (step?.do === "let-go" && step.first && held) await snapshots[step.first](held.id);
    if (step?.do === "let-go" || step?.do === "hold") {
      await setFinalizer(context, VolumeSnapshotContents, content, step.do === "hold");
    }
  });
}

type Reporting = VolumeSnapshot | VolumeSnapshotContent;

/** Without an `error`, it clears the last one. */
async function writeStatus<T extends Reporting>(
  { store }: Context,
  kind: Kind<T>,
  object: T,
  status: T["status"],
): Promise<undefined> {
  const wanted = { error: undefined, ...status };
  const isWritten = Object.entries(wanted).every(([key, value]) =>
    isDeepStrictEqual(Reflect.get(object.status ?? {}, key), value),
  );
  if (!isWritten)
    await store.patch(kind, object.metadata, { status: { ...wanted, error: wanted.error ?? null } }, "status");
}

/** Programs that wait for a snapshot read its status, and no Event. */
async function reportingErrors<T extends Reporting, Result>(
  context: Context,
  kind: Kind<T>,
  object: T,
  work: () => Promise<Result>,
): Promise<Result> {
  try {
    return await work();
  } catch (cause) {
    const error = { message: messageOf(cause).slice(0, 1000), time: timestamp(Date.now()) };
    const isNews = !hasCode(cause, 404, 409) && object.status?.error?.message !== error.message;
    if (isNews) await writeStatus(context, kind, object, { readyToUse: false, error });
    throw cause;
  }
}
