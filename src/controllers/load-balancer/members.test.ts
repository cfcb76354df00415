import { expect, test } from "vitest";
import { clusterWith, gist, machineOf, now, poolsOf } from "../../../test/support/decisions.js";
import { timestamp } from "../../kube/objects/objects.js";
import { finishServiceConnections, leaveServices, placeIn, stopServiceConnections } from "../machine/services.js";
import { workerMembers } from "./members.js";
import { wantedSettings } from "./settings.js";

const pool = poolsOf(clusterWith()).at(-1);
function machines(descriptions) {
  return descriptions.map((description, index) => {
    const machine = machineOf(pool, index, description);
    return {
      ...machine,
      status: { ...machine.status, address: description.includes("adopted") ? undefined : `${index}` },
    };
  });
}

/** A letter a machine: `u` is up, `x` fails its check, `d` drains, and `-` is no member. */
const members = (letters, drainingSince = undefined) =>
  [...letters].flatMap((letter, index) => {
    const [name, draining] = [`shop-main-${index}`, letter === "d"];
    const member = { name, address: `${index}`, draining, healthy: letter !== "x" };
    return letter === "-" ? [] : { ...member, drainingSince: draining ? drainingSince : undefined };
  });

test.each([
  [["healthy", "starting", "dead"], "--u", "s--"],
  [["unhealthy"], "x", "s"],
  [["retiring", "healthy"], "uu", "ds"],
  [["retiring", "healthy"], "ux", "ss"],
  [["retiring", "healthy"], "xx", "ds"],
  [["retiring", "healthy"], "dx", "ds"],
  [["retiring", "healthy"], "-u", "-s"],
  [["retiring dead", "healthy"], "du", "-s"],
  [["starting adopted"], "u", "s"],
])("the workers %j, listed as %s, serve or drain as %s", (descriptions, listed, expected) => {
  const wanted = workerMembers(machines(descriptions), members(listed));
  const letterOf = (member) => (member ? (member.draining ? "d" : "s") : "-");
  expect(descriptions.map((_, index) => letterOf(wanted.find(({ address }) => address === `${index}`))).join("")).toBe(
    expected,
  );
});

test.each([
  ["uu", false, 0, "Draining - Draining"],
  ["ux", false, 0, "Draining - Draining"],
  ["uu", true, 0, "Draining - Draining"],
  ["ux", true, 0, "- - Draining"],
  ["xx", true, 0, "Draining - Draining"],
  ["u", false, 0, "- - Draining"],
  ["du", false, 5, "- Draining Draining"],
  ["du", false, 15, "- - Draining"],
  ["-u", false, 0, "- - -"],
])(
  "a retired worker first in %s (Local: %s), draining for %i s, waits: %s",
  (listed, onlyLocalPods, seconds, waits) => {
    const balancer = {
      metadata: {},
      spec: { service: { namespace: "default", name: "web", onlyLocalPods } },
      status: { members: members(listed, timestamp(now - seconds * 1000)) },
    };
    const place = placeIn(balancer, "shop-main-0", listed.length > 1 ? ["shop-main-1"] : []);
    const seen = { now, servicePlaces: place ? [place] : [] };
    const gates = [stopServiceConnections, finishServiceConnections, leaveServices];
    expect(gates.map((gate) => gist(gate(seen)) ?? "-").join(" ")).toBe(waits);
  },
);

test.each([
  [[], []],
  [
    ["healthy", "starting"],
    ["0/32", "1/32"],
  ],
  [
    ["healthy", "adopted"],
    ["0/32", "9/32"],
  ],
])("with the control plane %j, etcd's load balancer lets in %j", (descriptions, allowed) => {
  const resource = { spec: { role: "etcd", listeners: [] } };
  const callers = { machines: machines(descriptions), ranges: [] };
  expect(wantedSettings(resource, callers, { allowedSources: ["9/32"] }).allowedSources).toEqual(allowed);
});
