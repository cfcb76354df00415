import { expect, test } from "vitest";
import { accessIn, asRestored } from "./restored.js";

async function* entries(objects) {
  for (const [path, value] of Object.entries(objects))
    yield { key: btoa(`/registry/${path}`), value: btoa(JSON.stringify(value)) };
}

async function restore(backup, present?) {
  const objects = {};
  for await (const { key, value } of asRestored(
    entries(backup),
    present && (await accessIn(entries(present))),
    () => {},
  ))
    objects[atob(key).replace("/registry/", "")] = JSON.parse(atob(value));
  return objects;
}

const tenant = (generation, spec) => ({ metadata: { generation }, spec });
const backup = {
  "sendan.dev/tenants/web": tenant(1, { members: ["alice", "leaver"], quota: "then" }),
  "sendan.dev/tenants/closed": tenant(1, { members: ["bob"] }),
  "serviceaccounts/sendan-system/sendan-person-alice": "alice",
  "serviceaccounts/sendan-system/sendan-person-leaver": "leaver",
  "serviceaccounts/sendan-system/administrator": "revoked",
  "clusterroles/sendan-person-alice": "two groups",
  "rolebindings/web/sendan-owner": "with the leaver",
  "clusterrolebindings/sendan-tenant:web": "with the leaver",

  "leases/sendan-system/sendan-controllers": "held",
};

test("a restore over a manager that answers keeps its present members and credentials", async () => {
  const present = {
    "sendan.dev/tenants/web": tenant(5, { members: ["alice"], quota: "now" }),
    "serviceaccounts/sendan-system/sendan-person-alice": "alice",
    "serviceaccounts/sendan-system/administrator": "made again",
    "clusterroles/sendan-person-alice": "one group",
    "rolebindings/web/sendan-owner-of-mine": "without the leaver",
  };
  const grants = {
    "rolebindings/web/sendan-owner-of-mine": "with the leaver",
    "clusterrolebindings/ops": "deleted since",
  };
  expect(await restore({ ...backup, ...grants }, present)).toEqual({
    ...present,
    "sendan.dev/tenants/web": tenant(2, { members: ["alice"], quota: "then" }),
    "sendan.dev/tenants/closed": tenant(2, { members: ["bob"], paused: true }),
  });
});

test("a restore with nothing to go by pauses every Tenant, and leaves out its bindings", async () => {
  const restored = await restore(backup);
  expect(restored["sendan.dev/tenants/web"].spec).toEqual({
    members: ["alice", "leaver"],
    quota: "then",
    paused: true,
  });
  expect(Object.keys(restored).filter((path) => path.includes("bindings"))).toEqual([]);
});
