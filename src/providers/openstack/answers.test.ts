import fc from "fast-check";
import { expect, test } from "vitest";
import { nextMarker } from "./api.js";
import { recordLabel, recordTags } from "./dns.js";
import { serviceUrl, tokenLifetimeMs } from "./keystone.js";
import { readLabel, readMetadata, toLabel, toMarks, toMetadata } from "./labels.js";
import { flavorOffer, imageOffer } from "./offer.js";
import { quotaProblems } from "./quotas.js";
import { toCloudError } from "./refusals.js";
import { serverState } from "./servers.js";

test.each([
  ["compute", 403, { forbidden: { message: "Quota exceeded for instances: Requested 1" } }, "quota"],
  ["compute", 403, { forbidden: { message: "The number of defined ports: 2 is over the limit: 1" } }, "quota"],
  ["compute", 403, { forbidden: { message: "Policy doesn't allow it" } }, "denied"],
  ["network", 409, { NeutronError: { type: "OverQuota", message: "No more" } }, "quota"],
  ["network", 409, { NeutronError: { type: "SecurityGroupInUse", message: "In use" } }, "conflict"],
  ["load-balancer", 403, { faultstring: "Quota has been met for resources: Load Balancer" }, "quota"],
  ["dns", 413, { type: "over_quota" }, "quota"],
  ["dns", 400, { type: "invalid_object", errors: { errors: [{ message: "not a name" }] } }, "invalid"],
  ["image", 429, {}, "unavailable"],
  ["image", 302, {}, "unavailable"],
] as const)("%s's %i with %j is %s", (service, status, body, kind) => {
  expect(toCloudError({ service, call: "POST /", status, body: JSON.stringify(body) }).kind).toBe(kind);
});

test("an error keeps its words, and loses markup and an echo of user data, even one cut short", () => {
  const said = (body: string) => toCloudError({ service: "compute", call: "POST /servers", status: 400, body }).message;
  expect(said("<html><h1>Bad\n gateway</h1></html>")).toBe("Nova answered POST /servers with 400: Bad gateway");
  const echo = Buffer.from("key".repeat(100)).toString("base64").slice(0, 60);
  expect(said(JSON.stringify({ badRequest: { message: `'${echo}...' is too long` } }))).toMatch(
    /: '\[redacted\]...' is too long$/,
  );
});

test.each([
  [
    {
      ports_links: [
        { rel: "previous", href: "http://x/?marker=a" },
        { rel: "next", href: "http://x/?marker=b" },
      ],
    },
    "b",
  ],
  [{ ports_links: [{ rel: "previous", href: "http://x/?marker=a" }] }, undefined],
  [{ next: "/v2/images?limit=1&marker=c" }, "c"],
  [{ links: { self: "http://x/?marker=a", next: "http://x/?marker=d" } }, "d"],
  [{ links: { self: "http://x/?marker=a" } }, undefined],
])("the page after %j starts at %s", (page, marker) => {
  expect(nextMarker(page, "ports")).toBe(marker);
});

test("a token's expiry without a time zone is in UTC", () => {
  expect(tokenLifetimeMs({ issued_at: "2026-01-01T12:00:00.000000+02:00", expires_at: "2026-01-01T10:05:00" })).toBe(
    300_000,
  );
});

test.each([
  ["compute", "https://x:8774/", "https://x:8774/v2.1"],
  ["compute", "https://x/compute/v2.1/0a1b", "https://x/compute/v2.1/0a1b"],
  ["network", "https://x/networking", "https://x/networking/v2.0"],
  ["load-balancer", "https://x:9876/v2.0/", "https://x:9876/v2.0"],
] as const)("%s at %s is called at %s", (type, url, called) => {
  const endpoints = [
    { interface: "public", region_id: "South", url: "https://south" },
    { interface: "internal", region_id: "North", url: "https://inside" },
    { interface: "public", region_id: "North", url },
  ];
  expect(serviceUrl(type, [{ type, endpoints }], { region: "North", interface: "public", overrides: {} })).toBe(called);
});

test("any tags come back from a label and from metadata, and give marks that Nova takes", () => {
  const tags = fc.dictionary(
    fc.stringMatching(/^[a-z][a-z./-]{0,30}$/),
    fc.string({ unit: "grapheme", maxLength: 70 }),
  );
  const property = fc.property(tags, tags, (own, notes) => {
    expect(readLabel(toLabel(own, notes))).toEqual({ tags: own, notes });
    expect(readMetadata(toMetadata(own, "port"))).toEqual({ tags: own, portId: "port" });
    expect(toMarks(own)).toHaveLength(Object.keys(own).length + 1);
    for (const mark of toMarks(own)) expect(mark).toMatch(/^[^/,]{1,60}$/);
  });
  fc.assert(property, { seed: 1 });
  expect(readLabel("sendan is my favourite")).toBeUndefined();
});

test.each([
  ["BUILD", "spawning", 0, "starting"],
  ["ACTIVE", "deleting", 1, "stopping"],
  ["ACTIVE", "powering-off", 1, "stopping"],
  ["SHUTOFF", null, 4, "stopped"],
  ["ERROR", null, 0, "failed"],
  ["ERROR", null, 1, "running"],
  ["PAUSED", null, 3, "stopped"],
  ["SUSPENDED", null, 4, "stopped"],
  ["RESCUE", null, 1, "running"],
  ["UNKNOWN", null, 0, "running"],
])("a server that is %s, with the task %s and power state %i, is %s", (status, task, power, state) => {
  const server = { id: "", name: "", status, "OS-EXT-STS:task_state": task, "OS-EXT-STS:power_state": power };
  expect(serverState(server)).toBe(state);
});

const image = (name: string, day: number, version?: string) => ({
  id: `${name}${day}`,
  name,
  created_at: `2026-01-0${day}`,
  min_disk: 10,
  min_ram: 0,
  sendan_kubernetes_version: version,
});

test("images are offered newest first, but not without a version, nor under a name that two share", () => {
  const all = [
    image("old", 1, "1.34.3"),
    image("new", 2, "1.34.3"),
    image("debian", 3),
    image("twin", 4, "1.33.4"),
    image("twin", 5),
  ];
  const { images, problems } = imageOffer(all, undefined);
  expect(images.map(({ name }) => name)).toEqual(["new", "old"]);
  expect(problems).toEqual([expect.stringContaining('several images called "twin"')]);
  expect(imageOffer([image("debian", 1)], undefined).problems).toEqual([
    expect.stringContaining("sendan_kubernetes_version"),
  ]);
});

test("a flavor whose disk cannot hold the images is not offered, and is a problem only if it was asked for", () => {
  const all = [0, 5, 10].map((disk) => ({ id: "", name: `d${disk}`, vcpus: 1, ram: 1024, disk }));
  const images = [image("a", 1)];
  expect(flavorOffer(all, images, undefined)).toEqual({
    flavors: [{ name: "d10", cores: 1, memoryMiB: 1024 }],
    problems: [],
  });
  expect(flavorOffer(all, images, ["d0"]).problems).toEqual([
    'The flavor "d0" lacks the 10 GiB of disk that a machine needs. Choose from: d10. To boot from a volume, set openstack.bootVolume.sizeGiB to 10 or more.',
  ]);
});

test.each([
  [10, 6, 0],
  [10, 7, 1],
  [-1, 500, 0],
])("a quota of %i with %i used has room for a cluster that needs 4, or is a problem", (limit, used, count) => {
  expect(quotaProblems([{ name: "it", limit, used, needed: 4 }])).toHaveLength(count);
});

test("the tags of a Service's DNS record fit Designate's description, and are read back in either spelling", () => {
  const [installation, cluster] = [crypto.randomUUID(), crypto.randomUUID()];
  const tags = { installation, cluster, owner: `${cluster}-svc-0123456789ab` };
  expect(recordLabel(tags).length).toBeLessThanOrEqual(160);
  for (const label of [recordLabel(tags), toLabel(tags)]) expect(recordTags(readLabel(label).tags)).toEqual(tags);
});
