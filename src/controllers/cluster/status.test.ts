import { expect, test } from "vitest";
import { clusterWith, machineOf, now, poolsOf } from "../../../test/support/decisions.js";
import { controlPlaneState } from "../../domain/control-plane/state.js";
import { timestamp } from "../../kube/objects/objects.js";
import { status } from "./status.js";

const at = (minutes) => (minutes === undefined ? undefined : timestamp(now + minutes * 60_000));

test.each([
  ["no machine has waited", undefined, undefined, undefined],
  ["a machine began to wait ten minutes ago", -10, -200, 50],
  ["the machine that waited has gone early", undefined, 50, 0],
  ["it went long ago", undefined, -200, -200],
])("the end of the last wait for pods, when %s", (_, waitingSince, recorded, expected) => {
  const cluster = clusterWith({}, { podsAwaitedUntil: at(recorded) });
  const pools = poolsOf(cluster);
  const machine = machineOf(pools.at(-1), 1, "retiring");
  machine.status.waitingSince = at(waitingSince);
  const seen = { now, cluster, pools, machines: [machine], balancers: [], backups: [], certificates: [] };
  expect(status({ ...seen, controlPlane: controlPlaneState(cluster, []) }).podsAwaitedUntil).toBe(at(expected));
});
