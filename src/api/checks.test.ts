import { expect, test } from "vitest";
import { clusterProblems } from "./checks.js";
import { Clusters } from "./cluster.js";

const provider = {
  metadata: { name: "local" },
  spec: {},
  status: {
    images: ["1.32.3", "1.33.2", "1.33.10", "1.34.3"].map((version) => ({ name: `image-${version}`, version })),
    flavors: [{ name: "small" }, { name: "medium" }],
    zones: ["a", "b"],
    ranges: ["10.77.0.0/16"],
  },
};

const cluster = (spec = {}, status = undefined, name = "shop") => ({
  metadata: { name, namespace: "team" },
  spec: Clusters.spec.parse({ version: "1.33.2", ...spec }),
  status,
});
const running = (version) => ({ version, apiVersion: version, release: { version } });
const pool = (fields) => ({ workers: [{ name: "main", ...fields }] });
const lines = (problems) => problems.map(({ field, message }) => `${field}: ${message}`);

test.each([
  ["the defaults", {}],
  ["the next minor", { version: "1.34.3" }, running("1.33.2")],
  ["an earlier patch", {}, running("1.33.10")],
  ["going back before any API server ran the new minor", {}, { ...running("1.33.2"), release: { version: "1.34.3" } }],
  ["a running version that is no longer on offer", { version: "1.31.0" }, running("1.31.0")],
  [
    "labels, taints and zones",
    pool({ labels: { "shop.test/disk": "" }, taints: [{ key: "gpu", effect: "NoSchedule" }], zones: ["b"] }),
  ],
  ["just enough room for its nodes", { network: { pods: "10.244.0.0/22" } }],
])("accepts %s", (_, spec, status = undefined) => {
  const subject = cluster(spec, status);
  expect(clusterProblems(subject, provider, [subject])).toEqual([]);
});

test.each([
  [
    "a skipped minor",
    { version: "1.34.3" },
    /^spec.version: .*\nRun: sendan upgrade shop -n team --to 1.33.10$/,
    running("1.32.3"),
  ],
  ["a minor downgrade", {}, /^spec.version: cannot downgrade from 1.34.3/, running("1.34.3")],
  ["an unknown version", { version: "1.33.9" }, /^spec.version: .*Choose from: 1.32.3, 1.33.2, 1.33.10, 1.34.3$/],
  ["another version's image", { image: "image-1.34.3" }, /^spec.image: .*Choose from: image-1.33.2$/],
  ["an unknown flavor", pool({ flavor: "huge" }), /^spec.workers\[0\].flavor: .*"huge". Choose from: small, medium$/],
  ["an unknown zone", { etcd: { zones: ["a", "c"] } }, /^spec.etcd.zones: .*"c"/],
  [
    "a lone API server that may not surge",
    { controlPlane: { strategy: { maxSurge: 0, maxUnavailable: 1 } } },
    /maxSurge: /,
  ],
  ["a label of Sendan's", pool({ labels: { "sendan.dev/role": "etcd" } }), /labels: .*Sendan's own/],
  ["a label that would be two", pool({ labels: { a: "b,c=d" } }), /labels: .*not a valid/],
  ["a taint with a line break", pool({ taints: [{ key: "a\n", effect: "NoSchedule" }] }), /taints: .*not a valid/],
  ["a range around the cloud's", { network: { pods: "10.76.0.0/15" } }, /^spec.network.pods: .*overlaps the cloud's/],
  [
    "Services inside the pods' range",
    { network: { services: "10.244.8.0/24" } },
    /^spec.network.services: .*overlaps the pods'/,
  ],
  [
    "no room for a replacement",
    { ...pool({ replicas: 2 }), network: { pods: "10.244.0.0/22" } },
    /room for 4 nodes, and 5/,
  ],
  ["certificates too short to renew", { certificateLifetime: "119s" }, /^spec.certificateLifetime: /],
])("refuses %s", (_, spec, line, status = undefined) => {
  expect(lines(clusterProblems(cluster(spec, status), provider, []))).toEqual([expect.stringMatching(line)]);
});

test("refuses a Provider that is missing or has not reported", () => {
  expect(lines(clusterProblems(cluster(), undefined, []))).toEqual([expect.stringContaining('no Provider "local"')]);
  expect(lines(clusterProblems(cluster(), { ...provider, status: {} }, []))).toEqual([
    expect.stringContaining("not reached"),
  ]);
});

test("refuses, from either side, two clusters whose pools would share a name", () => {
  const [short, long] = [cluster(pool({ name: "eu-main" })), cluster({}, undefined, "shop-eu")];
  expect(lines(clusterProblems(short, provider, [long]))).toEqual([expect.stringContaining('"shop-eu-main"')]);
  expect(lines(clusterProblems(long, provider, [short]))).toEqual([expect.stringContaining('"shop-eu-main"')]);
  expect(clusterProblems(cluster(), provider, [long])).toEqual([]);
});

test.each([
  ["on a Provider that hosts none", undefined, {}, "sendan host"],
  ["of a version that is not offered", ["1.34.3"], {}, "hosted control plane of 1.33.2"],
  ["with an issuer", ["1.33.2"], { oidc: { issuer: "https://login.test", clientId: "shop" } }, "spec.oidc"],
])("refuses a hosted control plane %s", (_, versions, spec, expected) => {
  const hosting = versions && { images: versions.map((version) => ({ version })) };
  const hosted = cluster({ controlPlane: { mode: "hosted" }, ...spec });
  expect(lines(clusterProblems(hosted, { ...provider, spec: { hosting } }, []))).toEqual([
    expect.stringContaining(expected),
  ]);
});
