import { expect, test } from "vitest";
import { changed } from "../../../../test/support/changed.js";
import { annotations, driverName } from "../driver.js";
import { finalizer } from "./context.js";
import { provisionedBy } from "./decide.js";
import { nextVolumeStep } from "./decide-volume.js";

const claim = { metadata: { namespace: "shop", name: "data", uid: "1" }, spec: { volumeName: "pvc-1" } };
const inUse = {
  volume: {
    metadata: { name: "pvc-1", annotations: { [provisionedBy]: driverName }, finalizers: [finalizer] },
    spec: {
      claimRef: claim.metadata,
      persistentVolumeReclaimPolicy: "Delete",
      csi: { driver: driverName, volumeHandle: "abc" },
    },
    status: { phase: "Bound" },
  },
  held: { id: "abc", claim: "shop/data", reclaimPolicy: "Delete" },
  claims: [claim],
  attached: false,
  superseded: false,
};

const keptUntil = "2030-01-02T00:00:00.000Z";
const annotated = (key: string, value: string) => ({ volume: { metadata: { annotations: { [key]: value } } } });
const released = { volume: { status: { phase: "Released" } }, claims: [] };
const deleting = { volume: { metadata: { deletionTimestamp: "2030-01-01T00:00:00Z" } } };
const retained = { volume: { spec: { persistentVolumeReclaimPolicy: "Retain" } }, held: { reclaimPolicy: "Retain" } };
const handMade = { volume: { metadata: { annotations: null } }, held: { reclaimPolicy: "Retain" } };
const kept = { held: { keptUntil } };
const saysKept = annotated(annotations.keptUntil, keptUntil);
const orphan = annotated(annotations.keptUntil, "deleted");
const gone = { held: null };
const vendors = { held: { reclaimPolicy: null } };
const claimed = (metadata: object) => ({ claims: [changed(claim, { metadata })] });
const askedFrom = (namespace: string) => claimed({ namespace, uid: "2" });

test.each([
  ["that is bound stays", [], undefined],
  ["of another driver stays", [released, { volume: { spec: { csi: { driver: "other" } } } }], undefined],
  ["has its policy put on record", [{ held: { reclaimPolicy: "Retain" } }], "assign"],
  ["on a vendor's backend has nothing put on record", [vendors], undefined],
  ["on a vendor's backend is deleted once released", [vendors, released], "delete"],

  ["is deleted once released", [released], "delete"],
  ["is not deleted while it is attached", [released, { attached: true }], undefined],
  ["that is retained stays", [released, retained], undefined],
  ["that a person made stays", [released, handMade], undefined],
  ["that is kept says until when", [released, kept], "annotate"],
  ["that says so waits", [released, kept, saysKept], undefined],
  ["whose day is over goes", [released, saysKept, gone], "remove"],
  ["of one pod is marked", [claimed({ ownerReferences: [{ kind: "Pod", controller: true }] })], "annotate"],
  ["of a hosted etcd is marked", [claimed({ namespace: "sendan-hosted-1" })], "annotate"],
  ["whose claim asks for it is marked", [claimed({ annotations: { [annotations.ephemeral]: "true" } })], "annotate"],
  ["whose claim no longer asks for it is unmarked", [annotated(annotations.ephemeral, "true")], "annotate"],
  ["that is marked is not kept", [released, kept, annotated(annotations.ephemeral, "true")], "purge"],
  ["that is kept, and then retained, is kept for good", [released, kept, saysKept, retained], "assign"],
  ["that a person has made again gives way", [released, { superseded: true }], "remove"],

  ["that is deleted before its claim waits for it", [deleting], undefined],
  ["that was deleted before its claim is still kept", [released, deleting, kept], "remove"],
  ["that is deleted while it is kept is purged", [released, deleting, kept, saysKept], "purge"],
  ["that is retained and deleted keeps its data", [released, retained, deleting], "remove"],
  ["that is unclaimed and deleted keeps its data", [deleting, { volume: { spec: { claimRef: null } } }], "remove"],

  ["goes to a claim of its namespace that asks for it", [released, kept, saysKept, askedFrom("shop")], "bind"],
  ["goes to no claim of another namespace", [released, kept, saysKept, askedFrom("blog")], undefined],
  ["goes to no second claim while the first is there", [{ claims: [...askedFrom("shop").claims, claim] }], undefined],

  ["whose claim a restore brings back is kept no longer", [kept], "assign"],
  ["whose claim a restore brings back, but not its data, is lost", [gone], "report-lost"],
  ["that a restore shows as kept gets a new day", [released, saysKept], "delete"],
  [
    "that a restore shows as purged, on an earlier day, is not",
    [released, deleting, kept, annotated(annotations.keptUntil, "2029-01-01T00:00:00.000Z")],
    "remove",
  ],
  ["whose claim a restore has forgotten stays", [released, orphan], undefined],
  ["whose claim was forgotten goes to one that asks for it", [released, orphan, askedFrom("shop")], "bind"],
  ["whose claim was forgotten is deleted when a person says so", [released, orphan, deleting], "delete"],
  ["whose claim was forgotten is then purged", [released, orphan, deleting, kept], "purge"],
  ["that was just found stays kept", [kept, { volume: { status: { phase: "Pending" } }, claims: [] }], undefined],
])("a volume %s", (_, changes, step) => {
  expect(nextVolumeStep(changes.reduce(changed, inUse))?.do).toBe(step);
});
