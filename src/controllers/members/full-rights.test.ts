import fc from "fast-check";
import { expect, test } from "vitest";
import { fullRightsName, sealedOnlyName, stageOf } from "../../domain/owner-rights.js";
import { refOf } from "../../kube/objects/objects.js";
import { towardsFullRights } from "./full-rights.js";

const named = (key: string, labels = {}) => ({ metadata: { ...refOf(key), labels } });
const reports = ["guardrails", "guardrails-rewrites"].map((name) => ({ name, ready: true }));

/** A cluster that takes each step as a real one would. `history` is whether a watch from the past shows a plain Secret. */
function world({ revision = 2, secrets = [], tokens = [], tenant = {}, status = {}, installed = reports } = {}) {
  const namespaces = [named("default"), named("kube-system"), named("cni", { "sendan.dev/addon": "cni" })];
  namespaces.push(named("sendan-open", { "sendan.dev/members-may-read": "true" }));
  const seen = {
    cluster: {
      metadata: { name: "shop" },
      status: { bootstrapRevision: revision, addons: { installed }, members: {}, ...status },
    },
    tenant: tenant || undefined,
    controlPlane: { etcdMembers: ["etcd"], apiServers: ["api"], mayServeFormerMember: false },
    inventory: {
      namespaces,
      plainSecrets: secrets.map((key) => named(key)),
      tokenSecrets: tokens.map((key) => named(key)),
      grants: [],
    },
  };
  const { inventory, controlPlane, cluster } = seen;
  const done = [];
  const without = (list, { metadata }) => list.filter((one) => one.metadata.name !== metadata.name);
  function settle() {
    for (;;) {
      const { steps = [], limitedBy } = towardsFullRights(seen);
      if (steps.length === 0) return limitedBy;
      for (const step of steps) {
        done.push(step.do);
        if (step.do === "note-plain-secrets") cluster.status.members.hadPlainSecrets = true;
        if (step.do === "forget-history") controlPlane.mayServeFormerMember = true;
        if (step.do === "grant") inventory.grants = [...without(inventory.grants, step.grants[0]), ...step.grants];
        if (step.do !== "withdraw") continue;
        inventory.grants = without(inventory.grants, step.object);
        inventory.plainSecrets = without(inventory.plainSecrets, step.object);
      }
    }
  }
  return { seen, done, settle, stages: () => [sealedOnlyName, fullRightsName].map((name) => stageOf(inventory, name)) };
}

test("a new cluster gets full rights at once, whatever Secrets members and readable namespaces hold", () => {
  const { settle, stages, done } = world({
    secrets: ["default/mine", "sendan-open/shared"],
    tokens: ["default/robot"],
  });
  expect([settle(), stages()]).toEqual([undefined, ["sealed", "sealed"]]);
  expect(done).toEqual(["grant", "check-guardrails", "grant"]);
});

test.each([
  ["machines of the first revision", { revision: 1 }, /Run: sendan upgrade shop/],
  ["a missing Addon", { installed: reports.slice(0, 1) }, /the Addon guardrails-rewrites/],
  ["a plain Secret in kube-system", { secrets: ["kube-system/key"] }, /kube-system\/key\. An administrator must/],
  ["one in an Addon's namespace", { secrets: ["cni/key"] }, /cni\/key/],
  ["an account's token, even where members may read", { tokens: ["sendan-open/robot"] }, /sendan-open\/robot/],
  ["one that an Addon is about to make", { installed: [...reports, { plainSecrets: ["cni/later"] }] }, /cni\/later/],
])("rights stay limited by %s, and administrators may go on making Secrets", (_, settings, cause) => {
  const { settle, stages } = world(settings);
  expect([settle(), stages()]).toEqual([expect.stringMatching(cause), ["absent", "absent"]]);
});

test.each([
  ["held a join token", { secrets: ["kube-system/bootstrap-token-abcdef"] }],
  ["was restored", { status: { restore: { id: "one" } } }],
])("a cluster that %s gets full rights only from API servers that never saw its past", (_, settings) => {
  const { settle, stages, seen } = world(settings);
  expect([settle(), stages()]).toEqual([expect.stringContaining("being replaced"), ["sealed", "absent"]]);
  seen.controlPlane.mayServeFormerMember = false;
  expect([settle(), stages()]).toEqual([undefined, ["sealed", "sealed"]]);
});

test("no API server is replaced before one is healthy", () => {
  const { settle, done, seen } = world({ status: { restore: { id: "one" } } });
  seen.controlPlane.apiServers = [];
  settle();
  expect(done).not.toContain("forget-history");
  seen.controlPlane.apiServers = ["api"];
  settle();
  expect(done).toContain("forget-history");
});

test("administrators get full rights beside plain Secrets, and a Tenant that adopts the cluster must wait", () => {
  const { settle, stages, seen } = world({ tenant: false, secrets: ["kube-system/key"] });
  expect([settle(), stages()]).toEqual([undefined, ["absent", "plain"]]);
  seen.tenant = {};
  expect([settle(), stages()]).toEqual([expect.stringContaining("kube-system/key"), ["absent", "plain"]]);
});

test("in any order of events, members get full rights only when no plain Secret is left, present or past", () => {
  const events = fc.array(fc.constantFrom("add", "delete", "upgrade", "adopt", "replace"), { maxLength: 20 });
  const holds = (hasTenant: boolean, revision: number, all: string[]) => {
    const { seen, settle, stages, done } = world({ revision, tenant: hasTenant && {} });
    const { inventory, controlPlane } = seen;
    let remembered = revision === 1;
    // The controller sees a cluster of the first revision long before its machines have been replaced.
    settle();
    for (const event of all) {
      if (event === "add" && stages()[0] === "absent") inventory.plainSecrets = [named("kube-system/key")];
      if (event === "delete") inventory.plainSecrets = [];
      if (event === "upgrade") seen.cluster.status.bootstrapRevision = 2;
      if (event === "adopt") seen.tenant = {};
      if (event === "replace" && done.includes("forget-history"))
        remembered = controlPlane.mayServeFormerMember = false;
      remembered ||= inventory.plainSecrets.length > 0;
      settle();
      if (stages()[1] === "sealed" && remembered) return false;
    }
    return true;
  };
  fc.assert(fc.property(fc.boolean(), fc.constantFrom(1, 2), events, holds), { seed: 1, numRuns: 500 });
});
