import { expect, test } from "vitest";
import { CloudError } from "../drivers.js";
import { toLabel, toMetadata } from "./labels.js";
import { serverDriver } from "./servers.js";

const tags = { installation: "i", owner: "o" };
const port = { description: toLabel(tags), device_id: "s", device_owner: "compute:a" };

/** A Nova that lists nothing, and has one server whose port Neutron knows. */
function novaWith({ refusal = undefined, lockedBy = undefined, status = "ACTIVE" }) {
  const done: string[] = [];
  const change = async (action: string) => {
    if (action === "unlock" && lockedBy === "admin") throw new CloudError("denied", "policy");
    if (action === "unlock") lockedBy = undefined;
    if (lockedBy) throw new CloudError("conflict", "locked");
    done.push(action);
  };
  const api = {
    project: async () => ({ region: "one" }),
    list: async () => [],
    listOwn: async () => [port],
    async get(service: string) {
      if (service === "network") return { port };
      if (refusal) throw new CloudError(refusal, "no");
      return { server: { id: "s", status, locked: Boolean(lockedBy), metadata: toMetadata(tags, "p") } };
    },
    post: (_service, _path, body) => change(Object.keys(body)[0]),
    delete: () => change("delete"),
  };
  return { done, driver: serverDriver(api, undefined, undefined) };
}

test("a server that Nova does not list is gone only if Nova says so", async () => {
  const list = (refusal) => novaWith({ refusal }).driver.listServers(tags);
  expect(await list("not-found")).toEqual([]);
  expect(await list(undefined)).toMatchObject([{ id: "s", state: "running" }]);
  await expect(list("unavailable")).rejects.toThrow("Its cell may be down");
  await expect(novaWith({ refusal: "unavailable" }).driver.serverOn("p")).rejects.toThrow("Its cell may be down");
});

test.each([
  ["stopServer", "ACTIVE", "os-stop"],
  ["deleteServer", "RESCUE", "delete"],
  ["startServer", "SHUTOFF", "os-start"],
  ["startServer", "PAUSED", "unpause"],
  ["startServer", "SUSPENDED", "resume"],
  ["startServer", "ERROR", "reboot"],
])(
  "%s of a locked server that is %s lifts the project's lock, and names an administrator's",
  async (call, status, action) => {
    const { done, driver } = novaWith({ status, lockedBy: "owner" });
    await driver[call]("s");
    expect(done).toEqual(["unlock", action]);
    await expect(novaWith({ status, lockedBy: "admin" }).driver[call]("s")).rejects.toThrow(
      "openstack server unlock s",
    );
  },
);
