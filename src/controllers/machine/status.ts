import type { Machine } from "../../api/machine.js";
import { timestamp } from "../../kube/objects/objects.js";
import { healthOf } from "./health.js";
import { addressOf, type SeenMachine } from "./observe.js";

export function status(seen: SeenMachine): Machine["status"] {
  const before = seen.machine.status ?? {};
  const { health } = healthOf(seen);
  const isPoweringOff = seen.machine.spec.retire && seen.server?.state === "stopping";
  return {
    address: addressOf(seen),
    serverId: seen.server?.id ?? before.serverId,
    host: seen.server?.host,
    joined: before.joined || (seen.node && true),
    health,
    healthSince: health === before.health ? before.healthSince : timestamp(seen.now),
    poweringOffSince: before.poweringOffSince ?? (isPoweringOff ? timestamp(seen.now) : undefined),
    served: before.served || health === "healthy",
  };
}
