import { expect, test } from "vitest";
import { overLimit, overSnapshotLimit } from "./limits.js";
import { changesFor, parseTargets } from "./plan.js";

const Mi = 2 ** 20;
const wanted = { name: "iqn.t", serial: "v", file: "/v", bytes: 16 * Mi, initiator: "iqn.a", user: "u", secret: "s" };
const disk = { megabytes: 17, file: "/v" };
const live = { tid: 7, name: "iqn.t", online: true, ...disk, users: ["u"], admitted: ["iqn.a"], sessions: [] };

test.each([
  ["is as it should be", live, wanted, ""],
  ["is missing", undefined, wanted, "publish"],
  ["is no longer wanted", live, undefined, "withdraw"],
  ["admits another node", { ...live, admitted: ["iqn.b"] }, wanted, "withdraw publish"],
  ["admits everybody too", { ...live, admitted: ["iqn.a", "ALL"] }, wanted, "withdraw publish"],
  ["is of an earlier attachment to the same node", { ...live, users: ["old"] }, wanted, "withdraw publish"],
  ["asks for no secret", { ...live, users: [] }, wanted, "withdraw publish"],
  ["has no disk", { ...live, megabytes: undefined }, wanted, "withdraw publish"],
  ["has grown by the least that it can", live, { ...wanted, bytes: 17 * Mi }, "reopen"],
  ["was left on a copy's filter by a crash", { ...live, file: "/proc/9/root/disk" }, wanted, "reopen"],
  ["was left offline by a crash", { ...live, online: false }, wanted, "reopen"],
])("mends a target that %s", (_, found, wish, changes) => {
  expect(
    changesFor(found, wish)
      .map((change) => change.do)
      .join(" "),
  ).toBe(changes);
});

test("reads a target that is in use, and one that is half made", () => {
  const text = `Target 7: iqn.t
    System information:
        Driver: iscsi
        State: ready
    I_T nexus information:
        I_T nexus: 12
            Initiator: iqn.a alias: none
            Connection: 1
                IP Address: 10.0.0.9
    LUN information:
        LUN: 0
            Size: 0 MB, Block size: 1
            Backing store path: None
        LUN: 1
            Type: disk
            Size: 17 MB, Block size: 512
            Backing store path: /v
    Account information:
        u
    ACL information:
        iqn.a
Target 8: iqn.half
    System information:
        State: offline
    I_T nexus information:
    LUN information:
        LUN: 0
            Size: 0 MB, Block size: 1
    Account information:
    ACL information:
`;
  expect(parseTargets(text)).toEqual([
    { ...live, sessions: [{ sid: "12", cid: "1" }] },
    { tid: 8, name: "iqn.half", online: false, users: [], admitted: [], sessions: [] },
  ]);
});

test.each([
  [{}, { bytes: 2 ** 40, volumes: 1 }, undefined],
  [{ capacity: 10 * Mi }, { bytes: 2 * Mi, volumes: 1 }, undefined],
  [{ capacity: 10 * Mi }, { bytes: 3 * Mi, volumes: 0 }, "3Mi more would pass the cluster's capacity limit of 10Mi"],
  [{ capacity: 0 }, { bytes: Mi, volumes: 1 }, "limit of 0Mi, of which 8Mi is in use"],
  [{ volumes: 2 }, { bytes: Mi, volumes: 1 }, "its limit of 2 volumes"],
  [{ volumes: 1 }, { bytes: Mi, volumes: 0 }, undefined],
] as const)("holds two volumes of 4Mi to %o when asked for %o", (limits, more, refusal) => {
  const answer = overLimit(limits, [{ bytes: 4 * Mi }, { bytes: 4 * Mi }], more);
  expect(answer).toEqual(refusal && expect.stringContaining(refusal));
});

test.each([
  [{}, 31, undefined],
  [{}, 32, "its limit of 32 snapshots"],
  [{ snapshots: 40 }, 39, undefined],
  [{ snapshots: 5000 }, 1000, "its limit of 1000 snapshots"],
  [{ capacity: 12 * Mi }, 2, undefined],
  [{ capacity: 12 * Mi }, 3, "4Mi more would pass the cluster's snapshotCapacity limit of 12Mi, of which 12Mi"],
  [{ capacity: 12 * Mi, snapshotCapacity: 16 * Mi }, 3, undefined],
  [{ capacity: 12 * Mi, snapshotCapacity: 0 }, 0, "limit of 0Mi"],
])("under %o, with %i snapshots of 4Mi, answers for one more", (limits, count, refusal) => {
  const answer = overSnapshotLimit(limits, Array(count).fill({ bytes: 4 * Mi }), 4 * Mi);
  expect(answer).toEqual(refusal && expect.stringContaining(refusal));
});
