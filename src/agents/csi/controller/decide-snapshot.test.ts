import { expect, test } from "vitest";
import { changed } from "../../../../test/support/changed.js";
import { driverName } from "../driver.js";
import { finalizer } from "./context.js";
import { nextContentStep, nextSnapshotStep } from "./decide-snapshot.js";

const ref = { namespace: "shop", name: "daily", uid: "1" };
const finalizers = [finalizer];
const deleting = { metadata: { deletionTimestamp: "2030-01-01T00:00:00Z" } };
const snapshot = {
  metadata: { ...ref, finalizers },
  spec: { source: { persistentVolumeClaimName: "data" }, volumeSnapshotClassName: "standard" },
};
const content = {
  metadata: { name: "snapcontent-1", finalizers },
  spec: { driver: driverName, deletionPolicy: "Delete", source: { volumeHandle: "abc" }, volumeSnapshotRef: ref },
};
const standard = {
  metadata: { name: "standard", annotations: { "snapshot.storage.kubernetes.io/is-default-class": "true" } },
  driver: driverName,
};
const source = { spec: { csi: { driver: driverName, volumeHandle: "abc" } } };

const classless = { snapshot: { spec: { volumeSnapshotClassName: null } } };
const imported = { snapshot: { spec: { source: { volumeSnapshotContentName: "snapcontent-1" } } } };
const naming = (volumeSnapshotRef: object) => ({ content: { spec: { volumeSnapshotRef } } });
const retained = { content: { spec: { deletionPolicy: "Retain" } } };

test.each([
  ["is held first", [{ snapshot: { metadata: { finalizers: null } } }], "hold"],
  ["gets the default class", [classless], "hold"],
  ["is taken once it is held", [], "take"],
  ["needs a class", [classless, { classes: [] }], "refuse"],
  ["takes no parameter", [{ classes: [{ ...standard, parameters: { fast: "yes" } }] }], "refuse"],
  ["of another driver's class is left alone", [{ classes: [{ ...standard, driver: "other" }] }], undefined],
  ["of another driver's volume is left alone", [classless, { source: { spec: { csi: null } } }], undefined],
  ["reports what its content says", [{ content }], "report"],
  ["is never taken again", [{ snapshot: { status: { boundVolumeSnapshotContentName: "snapcontent-1" } } }], "refuse"],

  ["gets a content that is reserved for it", [imported, { content }, naming({ uid: null })], "bind"],
  ["gets none of another namespace", [imported, { content }, naming({ uid: null, namespace: "blog" })], "refuse"],
  ["gets none of an earlier one of its name", [imported, { content }, naming({ uid: "0" })], "refuse"],
  ["deletes none that is another's", [imported, { content, snapshot: deleting }, naming({ uid: "0" })], "let-go"],

  ["that is deleted takes its content along", [{ content, snapshot: deleting }], "delete-content"],
  ["that is deleted leaves a retained one", [{ content, snapshot: deleting }, retained], "let-go"],
  ["that is deleted names a claim that holds it", [{ content, snapshot: deleting, neededBy: "copy" }], "refuse"],
  ["that is deleted half-way leaves nothing", [{ snapshot: deleting }], "discard"],
])("a snapshot %s", (_, changes, step) => {
  expect(nextSnapshotStep(changes.reduce(changed, { snapshot, classes: [standard], source }))?.do).toBe(step);
});

const held = { id: "def", bytes: 2 ** 20, takenAt: "2030-01-01T00:00:01.000Z" };

test.each([
  ["reports what the backend has", [], { do: "report", status: { snapshotHandle: "def", readyToUse: true } }],
  ["says when the backend has nothing", [{ held: null }], { do: "refuse" }],
  ["goes when its snapshot has gone", [{ snapshot: null }], { do: "abandon" }],
  ["that is retained stays then", [{ snapshot: null }, retained], { do: "report" }],
  ["that waits for its snapshot stays", [{ snapshot: null }, naming({ uid: null })], { do: "report" }],
  ["that is deleted serves its snapshot to the end", [{ content: deleting }], { do: "report" }],
  ["that is deleted destroys the data", [{ content: deleting, snapshot: deleting }], { first: "delete" }],
  ["that is retained and deleted does not", [{ content: deleting, snapshot: null }, retained], { first: "disown" }],
])("a content %s", (_, changes, step) => {
  expect(nextContentStep(changes.reduce(changed, { content, snapshot, held }))).toMatchObject(step);
});

test("a snapshot's time and size are those of the backend", () => {
  const { status } = nextContentStep({ content, snapshot, held });
  expect(nextSnapshotStep({ snapshot, content: { ...content, status } }).status).toMatchObject({
    creationTime: "2030-01-01T00:00:01Z",
    restoreSize: "1Mi",
  });
});
