import { describe, expect, test } from "vitest";
import { clusterWith, now } from "../../../test/support/decisions.js";
import { annotations, driverName } from "../../agents/csi/driver.js";
import { lostBackendAnnotation } from "../../api/storage-tenant.js";
import { sourceClaimAnnotation } from "../../api/volume-backups.js";
import { decide as decideSchedule } from "../../controllers/backup-schedule/decide.js";
import { stalled } from "../../domain/reasons/index.js";
import {
  areVolumesAway,
  volumeBackupStatus,
  volumeSource,
  volumesBlocker,
  volumesToTakeBack,
} from "../../domain/volume-backups.js";
import { conditionsFor } from "../../kube/objects/conditions.js";
import { timestamp } from "../../kube/objects/objects.js";
import { describeDamage } from "./check.js";
import { decideSaving } from "./decide-saving.js";
import { bestFirst, bindings, mayHave } from "./lost-volumes.js";
import { chooseSource, namedBackup } from "./populator.js";
import { decidePreparing } from "./preparer.js";
import { decideLosses } from "./restorer.js";
import { decideUpkeep } from "./upkeep.js";

const [minute, hour, Mi] = [60_000, 3_600_000, 2 ** 20];
const ago = (ms: number) => timestamp(now - ms);

/** Unless `volumes` says otherwise, it holds one volume, whose snapshot came a second after etcd's. */
function backup(name: string, ageMs: number, volumes: object = undefined, reason = "schedule") {
  const whole = { total: 1, saved: 1, takenAt: ago(ageMs - 1000), finishedAt: ago(ageMs - 2000) };
  return {
    metadata: { name, namespace: "default", creationTimestamp: ago(ageMs) },
    spec: { cluster: "shop", reason },
    status: { key: name, clusterId: "id", takenAt: ago(ageMs), volumes: volumes ?? whole },
  };
}
const [monday, tuesday, wednesday] = [
  backup("monday", 50 * hour),
  backup("tuesday", 26 * hour),
  backup("wednesday", 2 * hour),
];
const undone = { abandoned: { after: monday.status.volumes.takenAt, before: ago(30 * minute) } };
const failed = (name: string, ageMs: number) => backup(name, ageMs, { failure: "no answer", finishedAt: ago(ageMs) });
const stored = (from, more = {}) => {
  const { key, volumes } = from.status;
  return {
    backup: key,
    volume: "v1",
    name: "pvc-1",
    claim: "default/data",
    bytes: 4 * Mi,
    takenAt: volumes.takenAt,
    ...more,
  };
};
const outcome = ({ steps, condition }) =>
  steps.map((step) => step.do).join() || `${condition.state} ${condition.reason}`;

describe("saving", () => {
  const retried = (failedAgoMs: number, more = {}) => ({ failure: "no answer", failedAt: ago(failedAgoMs), ...more });
  const takenBack = { restore: { id: "r", volumes: "monday", begunAt: ago(1000) } };

  test.each([
    ["a new Backup", backup("b", 0, {}), {}, "save-volumes"],
    ["one from before volumes were backed up", { ...monday, status: { takenAt: ago(0) } }, {}, "idle Idle"],
    ["one that has them all", wednesday, {}, "idle Idle"],
    ["one that has just failed", backup("b", 5000, retried(1000)), {}, "idle Idle"],
    ["one that failed a while ago", backup("b", minute, retried(40_000)), {}, "save-volumes"],
    ["a scheduled one, hours late", backup("b", 3 * hour, {}), {}, "save-volumes"],
    ["a manual one that would get later data", backup("b", 11 * minute, {}, "manual"), {}, "give-up"],
    ["a manual one whose snapshots are taken", backup("b", hour, { takenAt: ago(hour) }, "manual"), {}, "save-volumes"],
    ["one that has failed for half a day", backup("b", 13 * hour, retried(hour)), {}, "give-up"],
    ["one whose volumes a restore has replaced", backup("b", minute, {}), takenBack, "give-up"],
  ])("%s", (_, one, status, wanted) => {
    expect(outcome(decideSaving({ now, backup: one, cluster: clusterWith({}, status) }))).toBe(wanted);
  });

  test("a Cluster tells of its newest Backup that is not under way", () => {
    const status = volumeBackupStatus([tuesday, failed("wednesday", hour), backup("thursday", 0, {})]);
    const problem = "wednesday: it lacks volumes: no answer";
    expect(status).toEqual({ lastVolumeBackup: tuesday.status.volumes.takenAt, volumeBackupProblem: problem });
    expect(volumeBackupStatus([failed("tuesday", 26 * hour), wednesday]).volumeBackupProblem).toBeUndefined();
  });
});

describe("retention", () => {
  const expired = (backups, status = {}) => {
    const seen = { now, cluster: clusterWith({ backup: { keep: 1 } }, status), controlPlane: {}, backups };
    return decideSchedule(seen).steps.map(({ object }) => object.metadata.name);
  };

  test("keeps the last Backup that has all the volumes", () => {
    expect(expired([monday, tuesday, wednesday])).toEqual(["tuesday", "monday"]);
    expect(expired([monday, tuesday, failed("wednesday", hour)])).toEqual(["monday"]);
  });

  test("keeps every Backup with volumes while some are on their way back", () => {
    const empty = backup("wednesday", hour, { total: 0, saved: 0, finishedAt: ago(hour) });
    expect(expired([tuesday, empty])).toEqual(["tuesday"]);
    expect(expired([tuesday, empty], { volumeRestore: { returning: 1 } })).toEqual([]);
  });
});

describe("upkeep", () => {
  const decide = (backups, volumeBackups = undefined, isPaused = false) =>
    decideUpkeep({ now, cluster: clusterWith({}, { volumeBackups }), backups, isPaused });
  const tidy = { checkedAt: ago(hour), tidiedFor: decide([monday, tuesday]).steps[0].digest };

  test.each([
    [
      "nothing for a cluster that never had a volume",
      [backup("b", 0, { total: 0, finishedAt: ago(0) })],
      undefined,
      "idle Idle",
    ],
    ["the first backup is checked at once", [monday], undefined, "free-space,check-volumes"],
    ["nothing at rest", [tuesday, monday], tidy, "ready Ready"],
    ["space is freed when a Backup goes", [tuesday], tidy, "free-space"],
    ["and when the last one goes", [], tidy, "free-space"],
    ["a day later", [monday, tuesday], { ...tidy, checkedAt: ago(25 * hour) }, "free-space,check-volumes"],
  ])("%s", (_, backups, status, wanted) => expect(outcome(decide(backups, status))).toBe(wanted));

  test("nothing is removed under a paused Provider", () => {
    expect(outcome(decide([monday], undefined, true))).toBe("check-volumes");
  });

  test.each([
    [[stored(monday)], [], undefined],
    [[stored(tuesday)], [], "the store has only 0 of the 1"],
    [[], [stored(monday)], "default/data cannot be read"],
    [[stored(monday)], [stored(monday)], undefined],
  ])("damage is of one Backup, and a sound copy makes it good: %#", (sound, broken, wanted) => {
    expect(describeDamage(monday, sound, broken)).toBe(wanted);
  });
});

describe("taking living volumes back", () => {
  const backups = [
    monday,
    tuesday,
    failed("failed", 10 * hour),
    backup("undo", hour, undefined, "restore"),
    backup("new", 0, {}),
  ];

  test.each([
    [{ backup: "monday" }, "monday"],
    [{ backup: "failed" }, "BadBackup"],
    [{ backup: "new" }, "BackingUp"],
    [{ backup: "typo" }, "NoBackup"],
    [{ at: ago(5 * hour) }, "tuesday"],
    [{ at: tuesday.status.takenAt }, "monday"],
    [{ at: ago(60 * hour) }, "NoBackup"],
    [{ at: "latest" }, "tuesday"],
  ])("%j takes them from %s", (request, wanted) => {
    const source = volumeSource(clusterWith(), backups, request);
    expect(source.metadata?.name ?? source.reason).toBe(wanted);
  });

  test.each([
    ["latest", "monday"],
    [ago(minute), "monday"],
    [ago(5 * hour), "tuesday"],
  ])("once a restore has taken them back to monday, %s takes them from %s", (at, wanted) => {
    expect(volumeSource(clusterWith({}, { volumeRestore: undone }), backups, { at }).metadata.name).toBe(wanted);
  });

  const asked = { restore: { id: "r", backup: "monday", volumes: true } };
  const plan = { id: "r", asked: "monday", backup: "monday" };
  const begun = (ageMs = 0, volumeRestore = {}) => ({
    restoreIds: ["r"],
    restore: { id: "r", backup: "monday", volumes: "monday", begunAt: ago(ageMs) },
    volumeRestore,
  });
  const tenant = { metadata: {}, status: { backend: "old" } };
  const stranded = {
    ...tenant,
    status: { ...tenant.status, ...conditionsFor(stalled("WrongBackend", ""), tenant, {}, now) },
  };
  const plain = { restore: { id: "r", backup: "monday" } };
  const givingUp = (lostBackend: string) => ({ restore: { ...plain.restore, lostBackend } });

  test.each([
    ["a plain restore touches none", plain, {}, {}, "idle Idle"],
    ["their backups are read first", asked, {}, {}, "read-volumes"],
    ["nothing is fenced before the restore begins", asked, { volumeRestore: { plan } }, {}, "idle Idle"],
    [
      "a plan for another Backup does not count",
      asked,
      { volumeRestore: { plan: { ...plan, asked: "x" } } },
      {},
      "read-volumes",
    ],
    ["then they are fenced", asked, begun(), {}, "fence-volumes,record-fencing"],
    ["only once", asked, begun(0, { fenced: "r" }), {}, "idle Idle"],
    ["never once the restored cluster runs", asked, begun(), { isEtcdRestoring: false }, "record-fencing"],
    ["nor when what was set aside may be gone", asked, begun(13 * hour), {}, "stalled RestoreOverdue"],
    ["a new backend is not taken unasked", {}, {}, { tenant: stranded }, "idle Idle"],
    [
      "nor for a restore that began by itself",
      {},
      { recovery: { id: "x", cause: "etcd-lost" } },
      { tenant: stranded },
      "idle Idle",
    ],
    ["nor for one that was asked for before the loss", plain, {}, { tenant: stranded }, "idle Idle"],
    ["nor for one that gives up another", givingUp("older"), {}, { tenant: stranded }, "idle Idle"],
    ["but for one that gives up the old", givingUp("old"), {}, { tenant: stranded }, "accept-backend"],
    ["unless that is over", givingUp("old"), { restoreIds: ["r"] }, { tenant: stranded }, "idle Idle"],
  ])("%s", (_, spec, status, more, wanted) => {
    const seen = { now, cluster: clusterWith(spec, status), tenant, backups, isEtcdRestoring: true, ...more };
    expect(outcome(decidePreparing(seen))).toBe(wanted);
  });

  test("the restore waits for the plan, unless the Provider has no storage", () => {
    const provider = { spec: { storage: {} } };
    const withGeneration = (cluster) => ({ ...cluster, metadata: { ...cluster.metadata, generation: 2 } });
    expect(volumesToTakeBack(withGeneration(clusterWith(asked)), provider)).toMatchObject({ state: "waiting" });
    expect(volumesToTakeBack(clusterWith(asked, { volumeRestore: { plan } }), provider)).toBe("monday");
    expect(volumesToTakeBack(clusterWith(asked), { spec: {} })).toBeUndefined();
  });
});

describe("lost volumes", () => {
  const claim = (name: string, phase = "Lost", namespace = "default") => ({
    metadata: { name, namespace, uid: name, annotations: { [annotations.lostVolume]: "v1" } },
    spec: { volumeName: `pvc-${name}` },
    status: { phase },
  });
  const volume = (name: string, driver = driverName) => ({
    metadata: { name: `pvc-${name}` },
    spec: { claimRef: { uid: name }, csi: { driver, volumeHandle: "handle" } },
  });

  test("a PersistentVolume says whose a volume is, and an annotation only for a claim that has had one", () => {
    const claims = [claim("bound", "Bound"), claim("foreign", "Bound"), claim("lost"), claim("forged", "Pending")];
    const found = bindings({ claims, volumes: [volume("bound"), volume("foreign", "another.example")] });
    expect(found.map(({ claim, id }) => `${claim.metadata.name} ${id}`)).toEqual(["bound handle", "lost v1"]);
  });

  test("an annotation gets no other namespace's data", () => {
    expect(mayHave({ claim: claim("data"), id: "v1" }, stored(monday))).toBe(true);
    expect(mayHave({ claim: claim("data", "Lost", "other"), id: "v1" }, stored(monday))).toBe(false);
  });

  const restoring = (fields) => ({ restore: { id: "r", begunAt: ago(hour), ...fields } });
  const finished = { volumeRestore: { finished: "r" } };
  test.each([
    ["with no restore, the newest", {}, "wednesday tuesday monday"],
    ["in a restore, that Backup's, then earlier ones", restoring({ backup: "tuesday" }), "tuesday monday wednesday"],
    [
      "in one to a time, the newest before it",
      restoring({ backup: "monday", at: ago(3 * hour) }),
      "tuesday monday wednesday",
    ],
    ["with none before, the oldest", restoring({ at: ago(60 * hour) }), "monday tuesday wednesday"],
    [
      "after a plain restore, the newest",
      { ...restoring({ backup: "monday" }), ...finished },
      "wednesday tuesday monday",
    ],
    ["none that a restore has undone", { volumeRestore: undone }, "monday tuesday wednesday"],
    [
      "nor in a later restore",
      { ...restoring({ at: ago(minute) }), volumeRestore: undone },
      "monday tuesday wednesday",
    ],
    [
      "unless that goes to the time that was undone",
      { ...restoring({ at: ago(3 * hour) }), volumeRestore: undone },
      "tuesday monday wednesday",
    ],
    [
      "in an undelete, the newest, though it is later than etcd's last change",
      restoring({ cause: "undeleted", at: ago(2 * hour) }),
      "wednesday tuesday monday",
    ],
  ])("the best backup is, %s", (_, status, wanted) => {
    const all = [tuesday, wednesday, monday];
    const order = bestFirst(
      all.map((one) => stored(one)),
      clusterWith({}, status),
      all,
    );
    expect(order.map((one) => one.backup).join(" ")).toBe(wanted);
  });

  const loss = (name: string, sources = [stored(monday)], namespace?) => ({
    claim: claim(name, "Lost", namespace),
    id: name,
    sources,
  });
  const decide = (status, losses, unbound = [], spec = {}) =>
    decideLosses({ cluster: clusterWith(spec, status), losses, unbound, account: {} });

  test("those that can come back do, a hosted etcd's with no backup, and the others are named", () => {
    const losses = [loss("data"), loss("new", []), loss("data-etcd-0", [], "sendan-hosted-1")];
    const [record, bring] = decide({}, losses).steps;
    expect(record.patch).toEqual({ returning: 2, lost: ["default/new"] });
    expect(bring.losses.map(({ id }) => id)).toEqual(["data", "data-etcd-0"]);
  });

  test("a restore is over only once its claims are bound again", () => {
    const status = { ...restoring({ backup: "monday" }), volumeRestore: { returning: 1 } };
    expect(outcome(decide(status, [], [claim("data")]))).toBe("waiting Restoring");
    expect(decide(status, []).steps[0].patch).toEqual({ returning: null, finished: "r" });
    expect(outcome(decide({ ...status, ...finished }, []))).toBe("idle Idle");
  });

  test("from the moment that its backend is given up, it is neither Ready nor backed up until its volumes are back", () => {
    const storage = { metadata: { annotations: { [lostBackendAnnotation]: "old" } } };
    const [before, after] = [clusterWith({}, {}), clusterWith({}, { volumeRestore: { recovered: "old" } })];
    expect([before, after].map((one) => volumesBlocker(one, [monday], storage)?.reason)).toEqual([
      "Restoring",
      undefined,
    ]);
    expect([before, after].map((one) => areVolumesAway(one, storage))).toEqual([true, false]);
    const patch = (losses) =>
      decideLosses({ cluster: before, losses, unbound: [], account: {}, lostBackend: "old" }).steps[0].patch;
    expect([patch([loss("data")]), patch([])]).toEqual([{ returning: 1 }, { recovered: "old" }]);
  });

  test("nothing comes back just before a restore that may want another time", () => {
    const spec = { restore: { id: "next", backup: "monday" } };
    expect(outcome(decide({ volumeRestore: { returning: 1 } }, [loss("data")], [], spec))).toBe("waiting Restoring");
  });

  test.each([
    ["at rest", {}, [monday], undefined],
    ["in a restore", restoring({}), [monday], "waiting for the archiver to look for lost volumes"],
    ["in a restore with no volume in any Backup", restoring({}), [], undefined],
    ["asleep", { ...restoring({}), hosted: { asleep: true } }, [monday], undefined],
    ["after a restore by an earlier release", { restore: { id: "r" } }, [monday], undefined],
    ["after a lost host", { volumeRestore: { returning: 2 } }, [monday], "bringing 2 volumes back from the store"],
  ])("what keeps a Cluster from being Ready, %s", (_, status, backups, wanted) => {
    expect(volumesBlocker(clusterWith({}, status), backups)?.message).toBe(wanted);
  });
});

describe("a claim from a Backup", () => {
  const claim = (name: string, source?: string, storage = "4Mi", from = "monday") => ({
    metadata: { name, namespace: "default", annotations: source && { [sourceClaimAnnotation]: source } },
    spec: { resources: { requests: { storage } }, dataSourceRef: { name: from } },
  });
  const held = [
    stored(monday),
    stored(monday, { volume: "v2", name: "pvc-2", claim: "hr/payroll" }),
    ...["3", "4"].map((n) => stored(monday, { volume: `v${n}`, name: `pvc-${n}`, claim: "default/twice" })),
  ];

  test.each([
    [claim("data"), "v1"],
    [claim("copy", "data", "4194000"), "v1"],
    [claim("copy", "default/data"), "v1"],
    [claim("copy", "pvc-4"), "v4"],
  ])("finds its source: %#", (one, wanted) => expect(chooseSource(one, monday, held).volume).toBe(wanted));

  test.each([
    [claim("copy"), /no claim copy of this namespace.*Choose from: data, twice, twice$/],
    [claim("payroll"), /no claim payroll of this namespace/],
    [claim("copy", "hr/payroll"), /no claim hr\/payroll of this namespace/],
    [claim("copy", "pvc-2"), /no claim pvc-2 of this namespace/],
    [claim("twice"), /several volumes.*Choose from: pvc-3, pvc-4$/],
    [claim("data", undefined, "2Mi"), /Ask for 4Mi or more/],
  ])("is refused with a way out: %#", (one, message) => expect(() => chooseSource(one, monday, held)).toThrow(message));

  test("names a Backup of this cluster that has its volumes", () => {
    const earlier = { ...tuesday, status: { ...tuesday.status, clusterId: "another" } };
    const find = (name) =>
      namedBackup(clusterWith(), [monday, earlier, backup("new", 0, {})], claim("data", "", "4Mi", name));
    expect(find("monday")).toBe(monday);
    expect(() => find("tuesday")).toThrow(/no Backup tuesday with volumes. Choose from: monday$/);
    expect(() => find("new")).toThrow("waiting for the Backup new");
  });
});
