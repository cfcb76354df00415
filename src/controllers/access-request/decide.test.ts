import { expect, test } from "vitest";
import { clusterWith, now } from "../../../test/support/decisions.js";
import { timestamp } from "../../kube/objects/objects.js";
import { decide } from "./decide.js";

const tenant = { spec: { members: [{ kind: "Group", name: "auditors", role: "viewer" }] } };
const visitors = { "sendan-viewers/vera": { username: "vera", groups: ["auditors"], role: "viewer" } };
const guarded = (ready: boolean, members = {}) =>
  clusterWith({}, { members, addons: { installed: [{ name: "guardrails", ready }] } });
const request = (spec = {}, ageMs = 0, expiresInMs = undefined) => ({
  metadata: { namespace: "default", name: "shop-1", creationTimestamp: timestamp(now - ageMs) },
  spec: { cluster: "shop", username: "vera", groups: ["auditors"], ...spec },
  status: expiresInMs === undefined ? {} : { answer: { expires: timestamp(now + expiresInMs) } },
});

test.each([
  ["a member is put on record, and gets her role", {}, "record-visitor,issue-token viewer"],
  ["she is put on record only once", { cluster: guarded(true, { visitors }) }, "issue-token viewer"],
  [
    "an administrator needs no Tenant",
    { tenant: undefined, request: request({ administrator: true }) },
    "issue-token owner",
  ],
  [
    "a user is not the group of the same name",
    { request: request({ username: "auditors", groups: [] }) },
    "NotAMember",
  ],
  [
    "a stranger does not learn whether the cluster exists",
    { request: request({ groups: [] }), cluster: undefined },
    "NotAMember",
  ],
  ["a member does", { cluster: undefined }, "NoCluster"],
  ["a cluster without guardrails admits nobody", { cluster: clusterWith() }, "Unguarded"],
  ["nor does one with a part of them", { cluster: guarded(false) }, "Unguarded"],
  ["a request is answered once", { request: request({}, 300_000, 300_000) }, "Ready"],
  ["and goes when its token ends", { request: request({}, 600_000, 0) }, "expire"],
  ["one that nobody waits for any more is not answered", { request: request({}, 60_000) }, "expire"],
])("%s", (_, differences, expected) => {
  const { steps, condition } = decide({ now, tenant, cluster: guarded(true), request: request(), ...differences });
  expect(steps.map((step) => `${step.do} ${step.role ?? ""}`.trim()).join() || condition.reason).toBe(expected);
  if (steps.length === 0) expect(condition.againMs).toBeGreaterThan(0);
});
