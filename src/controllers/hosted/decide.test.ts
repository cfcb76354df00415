import { expect, test } from "vitest";
import { clusterWith, gist, now } from "../../../test/support/decisions.js";
import { Clusters } from "../../api/cluster.js";
import { bootstrapRevision } from "../../api/versions.js";
import { clusterKeys } from "../../bootstrap/keys.js";
import { decide, hostedStatus, marked } from "./decide.js";
import { secretFor } from "./secrets.js";

const day = 86_400_000;
const keys = await clusterKeys(3650 * day);
const images = ["1.33.4", "1.34.3"].map((version) => ({ version, image: `plane-${version}` }));
const flavors = ["small", "medium"].map((name) => ({ name, cores: 2, memoryMiB: 2048 }));
const larger = flavors.map((flavor) => ({ ...flavor, memoryMiB: 4096 }));

function world() {
  const host = { metadata: { namespace: "default", name: "hotel" } };
  const status = {
    founded: false,
    release: { version: "1.33.4", image: "plain", bootstrapRevision },
    hosted: { host: host.metadata },
  };
  return {
    ...{ now, keys, host, objects: [], hasMachines: true },
    cluster: clusterWith({ controlPlane: { mode: "hosted", replicas: 2 }, etcd: { replicas: 3 } }, status),
    provider: { spec: { hosting: { etcdImage: "etcd", images } }, status: { domain: "test", flavors } },
    balancer: { spec: { hostnames: ["api.shop.default.test"] }, status: { address: "192.0.2.1" } },
  };
}

/** Takes the steps on a host whose pods start at once, and answers with what became of the workloads. */
async function settle(seen) {
  const history = [];
  for (let steps = decide(seen).steps; steps.length > 0; steps = decide(seen).steps) {
    for (const step of steps) {
      if (step.do === "keep-revoked") {
        history.push("tokens");
        continue;
      }
      const secret = step.plane && (await secretFor(seen.cluster, step.plane, keys, step.name, seen.now));
      const object = step.object ?? marked(seen.cluster, secret);
      const { kind, metadata, spec } = object;
      seen.objects = seen.objects.filter((other) => other.kind !== kind || other.metadata.name !== metadata.name);
      const count = spec?.replicas;
      const status = { replicas: count, updatedReplicas: count, readyReplicas: count, availableReplicas: count };
      if (step.do !== "remove") seen.objects.push({ ...object, status });
      if (count !== undefined)
        history.push(`${metadata.name.replace(/-.*/, "'")} ${step.do === "remove" ? "gone" : count}`);
    }
    expect(history.length).toBeLessThan(20);
  }
  Object.assign(seen.cluster.status, {
    founded: true,
    hosted: { ...seen.cluster.status.hosted, ...hostedStatus(seen) },
  });
  return history.join(", ");
}

test.each([
  ["nothing", () => {}, ""],
  ["an upgrade", ({ cluster }) => Object.assign(cluster.status.release, { version: "1.34.3" }), "etcd 3, api 2"],
  ["new images on offer", ({ provider }) => Object.assign(provider.spec.hosting, { etcdImage: "newer" }), ""],
  ["old certificates", (seen) => Object.assign(seen, { now: now + 360 * day }), "etcd 3, api 2"],
  [
    "a sleep with machines left",
    ({ cluster }) => Object.assign(cluster.spec, { hibernation: { requested: true } }),
    "",
  ],
  [
    "a sleep",
    (seen) =>
      Object.assign(Object.assign(seen, { hasMachines: false }).cluster.spec, { hibernation: { requested: true } }),
    "api 0, etcd 0",
  ],
  [
    "a member's leaving",
    ({ cluster }) => Object.assign(cluster.status, { members: { sessionsEndedAt: "2030-01-01T11:00:00Z" } }),
    "api 2",
  ],
  [
    "a restore",
    ({ cluster }) => Object.assign(cluster.status, { restore: { id: "one", backup: "nightly" } }),
    "etcd' 3, api gone, tokens, api' 2, etcd gone",
  ],
])("after %s", async (_, change, expected) => {
  const seen = world();
  expect(await settle(seen)).toBe("etcd 3, api 2");
  change(seen);
  expect(await settle(seen)).toBe(expected);
  expect(decide(seen).condition.state).toBe("ready");
});

test.each([
  ["new certificates wait", (seen) => Object.assign(seen, { now: now + 360 * day }), "api 2"],
  ["a larger flavor does not", ({ provider }) => Object.assign(provider.status, { flavors: larger }), "etcd 3, api 2"],
])("while one of three etcd members is down, %s", async (_, change, expected) => {
  const seen = world();
  await settle(seen);
  seen.objects.find(({ kind }) => kind === "StatefulSet").status.readyReplicas = 2;
  change(seen);
  expect(await settle(seen)).toBe(expected);
});

test.each([
  ["before its API servers start is sent the snapshot again", 0, ["send-snapshot"], undefined],
  ["after that is not, even if the restore was never recorded as done", 2, [], "one"],
])("a restored etcd that loses its data %s", async (_, apiServers, steps, recorded) => {
  const seen = world();
  await settle(seen);
  seen.cluster.status.restore = { id: "one", backup: "nightly" };
  await settle(seen);
  seen.cluster.status.hosted.restore = undefined;
  seen.objects.find(({ kind }) => kind === "Deployment").spec.replicas = apiServers;
  seen.objects.find(({ kind }) => kind === "Deployment").status.availableReplicas = 0;
  Object.assign(seen.objects.find(({ kind }) => kind === "StatefulSet").status, {
    readyReplicas: 0,
    availableReplicas: 0,
  });
  expect(decide(seen).steps.map((step) => step.do)).toEqual(steps);
  expect(hostedStatus(seen).restore).toBe(recorded);
});

test("etcd members on one node of the host are reported", async () => {
  const seen = world();
  await settle(seen);
  const status = { conditions: [{ type: "Ready", status: "True" }] };
  for (const [index, nodeName] of ["a", "b", "a"].entries())
    seen.objects.push({ kind: "Pod", metadata: { name: `etcd-${index}` }, spec: { nodeName }, status });
  await settle(seen);
  expect(decide(seen).condition.message).toContain("etcd-0, etcd-2 share a node");
});

/** A control plane as the first revision left it: with none of the later marks, and another command. */
async function ofFirstRevision() {
  const seen = world();
  seen.cluster.status.release.bootstrapRevision = 1;
  await settle(seen);
  for (const { metadata, spec } of seen.objects) {
    metadata.annotations["sendan.dev/bootstrap-revision"] = metadata.annotations["sendan.dev/release"] = undefined;
    spec?.template?.spec.containers[0].command.pop();
  }
  seen.provider.spec.hosting.etcdImage = "newer";
  return seen;
}

test.each([
  ["a new Sendan", () => {}, "", 1, "etcd"],
  ["scaling", ({ cluster }) => Object.assign(cluster.spec.controlPlane, { replicas: 3 }), "api 3", 1, "etcd"],
  [
    "an upgrade",
    ({ cluster }) => Object.assign(cluster.status.release, { bootstrapRevision }),
    "etcd 3, api 2",
    bootstrapRevision,
    "newer",
  ],
])("pods of the first revision, after %s", async (_, change, expected, revision, image) => {
  const seen = await ofFirstRevision();
  change(seen);
  expect(await settle(seen)).toBe(expected);
  expect(seen.cluster.status.hosted.bootstrapRevision).toBe(revision);
  expect(seen.objects.find(({ kind }) => kind === "StatefulSet").spec.template.spec.containers[0].image).toBe(image);
  const revisionOf = (kind) =>
    seen.objects.find((one) => one.kind === kind && one.metadata.name === "api").metadata.annotations[
      "sendan.dev/bootstrap-revision"
    ];
  expect(revisionOf("Secret")).toBe(revisionOf("Deployment"));
});

// The mode cannot change, zones are for machines, and a strategy matters only once something else changes.
const podSettings = Object.keys(Clusters.spec.shape.controlPlane.unwrap().shape).filter(
  (field) => !["mode", "zones", "strategy"].includes(field),
);

test.each(podSettings)("a change of controlPlane.%s reaches pods of the first revision", async (field) => {
  const samples = { replicas: 3, flavor: "large" };
  expect(Object.keys(samples), "give the new field a sample here").toContain(field);
  const seen = await ofFirstRevision();
  seen.provider.status.flavors = [...flavors, { name: "large", cores: 4, memoryMiB: 4096 }];
  seen.cluster.spec.controlPlane[field] = samples[field];
  expect(await settle(seen), "differsOnlyInRevision must compare it").toMatch(/^api \d$/);
});

test("a deleted cluster's pods stay until it is saved, and then its API servers end before the rest goes", async () => {
  const seen = world();
  await settle(seen);
  seen.cluster.metadata.deletionTimestamp = new Date(now).toISOString();
  expect([await settle(seen), gist(decide(seen))]).toEqual(["", "Deleting"]);
  seen.cluster.status.deletion = { saved: true };
  const next = () => decide(seen).steps.map(({ object }) => object.kind);
  expect(next()).toEqual(["Deployment"]);
  const others = seen.objects.filter(({ kind }) => kind !== "Deployment");
  seen.objects = [...others, { kind: "Pod", metadata: { name: "api-1" } }];
  expect(next()).toEqual([]);
  seen.objects = others;
  expect(next()).toEqual(["Namespace"]);
});

test("the host is on record before anything is put there", () => {
  const seen = world();
  seen.cluster.status.hosted = undefined;
  expect(gist(decide(seen))).toBe("record-host");
});

test("only a cluster that has never run may start with an empty etcd", async () => {
  const seen = world();
  const mayFound = () => seen.objects.find(({ kind }) => kind === "ConfigMap").data.mayFound;
  await settle(seen);
  expect(mayFound()).toBe("true");
  await settle(seen);
  expect(mayFound()).toBe("false");
});

test("the data of a restore that the manager does not know is left alone, until it is known or given up", async () => {
  const seen = world();
  await settle(seen);
  const backedUp = structuredClone(seen.cluster.status);
  seen.cluster.status.restore = { id: "one", backup: "nightly" };
  await settle(seen);
  for (const { metadata } of seen.objects) metadata.creationTimestamp = new Date(now - day).toISOString();

  const after = (restore) => settle({ ...seen, cluster: { ...seen.cluster, status: { ...backedUp, restore } } });
  expect(gist(decide({ ...seen, cluster: { ...seen.cluster, status: backedUp } }))).toBe("UnknownRestore");
  expect(await after({ id: "one", baseRevision: now * 1000 })).toBe("");
  expect(await after({ id: "two", baseRevision: now * 1000 })).toContain("etcd' gone");
});
