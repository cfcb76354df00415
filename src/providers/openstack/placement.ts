// Where a new server goes, and what it boots from.
import type { OpenStackSettings } from "../../api/openstack.js";
import { chooseFrom } from "../../words.js";
import { CloudError } from "../drivers.js";
import type { Flavor, Image, Zone } from "./layout.js";
import { zoneOffer } from "./offer.js";

/**
 * Nova takes one zone or none, and with none may use any. So where only some are allowed, servers that ask for none
 * take those in turn. A create that failed in one zone is then tried in another.
 */
export function chooseZone(asked: string | undefined, allowed: string[], all: Zone[], turn: number): string {
  if (asked && allowed.includes(asked)) return asked;
  if (asked) throw new CloudError("invalid", `openstack.zones leaves out the zone "${asked}". ${chooseFrom(allowed)}.`);
  const { zones, problems } = zoneOffer(all, allowed);
  const zone = zones[turn % zones.length];
  if (!zone) throw new CloudError("unavailable", problems.join(" "));
  return zone;
}

type BootVolume = OpenStackSettings["bootVolume"];

export function needsVolume({ disk }: Flavor, volume: BootVolume): volume is NonNullable<BootVolume> {
  return volume !== undefined && disk < volume.sizeGiB;
}

/** Nova makes the volume and deletes it with the server, so no crash of the manager can leave one behind. */
export function bootSource(
  flavor: Flavor,
  image: Image,
  volume: BootVolume,
): { fields: object; microversion?: string } {
  if (!needsVolume(flavor, volume)) return { fields: { imageRef: image.id } };
  const root = {
    boot_index: 0,
    source_type: "image",
    uuid: image.id,
    destination_type: "volume",
    volume_size: volume.sizeGiB,
    volume_type: volume.type,
    delete_on_termination: true,
  };
  // A volume's type came with Stein.
  return { fields: { block_device_mapping_v2: [root] }, microversion: volume.type && "2.67" };
}
