import { describe, expect, test } from "vitest";
import { changed } from "../../../../test/support/changed.js";
import { annotations, driverName, snapshotGroup } from "../driver.js";
import { finalizer } from "./context.js";
import { nextAttachmentStep, nextClaimStep, provisionedBy } from "./decide.js";

const held = { finalizers: [finalizer] };
const deleting = { deletionTimestamp: "2030-01-01T00:00:00Z" };
const volume = {
  metadata: { name: "pvc-1", annotations: { [provisionedBy]: driverName }, ...held },
  spec: {
    capacity: { storage: "1Gi" },
    claimRef: { uid: "1" },
    persistentVolumeReclaimPolicy: "Delete",
    csi: { driver: driverName, volumeHandle: "abc" },
  },
  status: { phase: "Bound" },
};

describe("a claim", () => {
  const asks = (storage: string) => ({ resources: { requests: { storage } } });
  const fresh = {
    claim: {
      metadata: { name: "data", uid: "1", annotations: { "volume.kubernetes.io/storage-provisioner": driverName } },
      spec: { accessModes: ["ReadWriteOnce"], ...asks("1Gi") },
    },
    storageClass: { metadata: { name: "standard" }, provisioner: driverName },
    provisioned: false,
  };
  const stepOf = (change: object) => nextClaimStep(changed(fresh, change));
  const bound = (spec = {}, metadata = {}) => ({
    claim: { metadata, spec: { volumeName: "pvc-1", ...spec }, status: { phase: "Bound" } },
    provisioned: true,
    bound: volume,
  });
  const copies = { dataSourceRef: { kind: "PersistentVolumeClaim", name: "original" } };
  const restores = { dataSourceRef: { apiGroup: snapshotGroup, kind: "VolumeSnapshot", name: "daily" } };
  const backup = { apiGroup: "sendan.dev", kind: "Backup", name: "monday" };
  const source = { id: "abc", bytes: 2 ** 30 };
  const lost = { annotations: { [annotations.lostVolume]: "abc" } };

  test.each([
    ["is held before anything is made", {}, "hold"],
    ["is provisioned once it is held", { claim: { metadata: held } }, "provision"],
    ["may be for one pod", { claim: { spec: { accessModes: ["ReadWriteOncePod"] } } }, "hold"],
    ["may name ext4", { storageClass: { parameters: { "csi.storage.k8s.io/fstype": "ext4" } } }, "hold"],
    ["is let go once it has a volume", { claim: { metadata: held }, provisioned: true }, "let-go"],
    ["gets no second volume", { provisioned: true }, undefined],
    ["waits until Kubernetes asks for a volume", { claim: { metadata: { annotations: null } } }, undefined],
    ["of another driver is left alone", { storageClass: { provisioner: "other" } }, undefined],
    ["from a Backup is left to the archiver", { claim: { spec: { dataSourceRef: backup } } }, undefined],
    ["that goes half-way leaves nothing", { claim: { metadata: { ...held, ...deleting } } }, "discard"],
    ["that found another volume leaves nothing", { claim: { metadata: held, spec: { volumeName: "x" } } }, "discard"],
    ["never discards the volume that it is bound to", { ...bound({}, held), provisioned: false }, "let-go"],
    ["that is bound needs nothing", bound(), undefined],
    ["that asks for more is expanded", bound(asks("2Gi")), "expand"],
    ["that asks for less is not shrunk", bound(asks("1Mi")), undefined],
    ["whose volume is back is no longer lost", bound({}, lost), "forget-loss"],
    ["that is going is not expanded", bound(asks("2Gi"), deleting), undefined],
  ])("%s", (_, change, step) => {
    expect(stepOf(change)?.do).toBe(step);
  });

  test.each([
    [{ claim: { spec: { accessModes: ["ReadWriteOnce", "ReadWriteMany"] } } }, "ReadWriteMany is not offered"],
    [{ claim: { spec: { accessModes: ["ReadOnlyMany"] } } }, "ReadOnlyMany is not offered"],
    [{ claim: { spec: { volumeMode: "Block" } } }, "raw block volumes are not offered"],
    [{ claim: { spec: { selector: { matchLabels: { a: "b" } } } } }, "Remove the selector"],
    [{ claim: { spec: { volumeAttributesClassName: "fast" } } }, "Remove volumeAttributesClassName"],
    [{ storageClass: { parameters: { iops: "100" } } }, "standard sets iops: 100"],
    [{ storageClass: { parameters: { "csi.storage.k8s.io/fstype": "xfs" } } }, "fstype: xfs"],
    [{ claim: { spec: { dataSourceRef: { apiGroup: "a.io", kind: "VolumeSnapshot" } } } }, "from this VolumeSnapshot"],
    [{ claim: { spec: { dataSourceRef: { ...copies.dataSourceRef, namespace: "b" } } }, source }, "same namespace"],
    [{ claim: { spec: copies } }, "waiting for the claim original"],
    [{ claim: { spec: { ...copies, ...asks("1G") } }, source }, "Ask for 1Gi or more"],
    [{ claim: { spec: restores } }, "waiting for the VolumeSnapshot daily"],
    [{ claim: { spec: { dataSourceRef: { ...restores.dataSourceRef, namespace: "b" } } }, source }, "same namespace"],
    [{ claim: { metadata: lost, spec: { volumeName: "pvc-1" } } }, "does not have its volume, abc"],
  ])("is refused for %j", (change, why) => {
    expect(stepOf(change)).toEqual({ do: "refuse", why: expect.stringContaining(why) });
  });

  test("copies a source that was rounded up from the same request", () => {
    const source = { id: "abc", bytes: 954 * 2 ** 20 };
    const step = stepOf({ claim: { metadata: held, spec: { ...copies, ...asks("1G") } }, source });
    expect(step).toMatchObject({ do: "provision", bytes: 1e9, source: "abc" });
  });
});

test.each([
  ["is held before it is made", {}, true, "hold"],
  ["is made once it is held", held, true, "attach"],
  ["is given up when its Node is gone", held, false, "abandon"],
  ["is fenced before it goes", { ...held, ...deleting }, true, "detach"],
  ["is fenced also without its Node", { ...held, ...deleting }, false, "detach"],
  ["that was never made needs no fence", deleting, true, undefined],
])("an attachment %s", (_, metadata, nodeExists, step) => {
  expect(nextAttachmentStep({ metadata }, nodeExists)).toBe(step);
});
