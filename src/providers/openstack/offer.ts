import type { OpenStackSettings } from "../../api/openstack.js";
import type { Provider } from "../../api/provider.js";
import { groupBy } from "../../group-by.js";
import { overlaps } from "../../ipv4.js";
import { chooseFrom } from "../../words.js";
import type { CloudFacts } from "../drivers.js";
import type { Flavor, Image, Subnet, Zone } from "./layout.js";

type Offer<Field extends keyof CloudFacts> = Pick<CloudFacts, Field> & { problems: string[] };

/** Images that say which version they hold, the newest first. A name that two share is no use to a Machine. */
export function imageOffer(all: Image[], named: Provider["spec"]["images"]): Offer<"images"> {
  const byName = groupBy(all, ({ name }) => name);
  const isUnique = (name: string): boolean => byName.get(name)?.length === 1;
  const labelled = all
    .toSorted((a, b) => b.created_at.localeCompare(a.created_at))
    .map(({ name, sendan_kubernetes_version: version = "" }) => ({ name, version }))
    .filter(({ name, version }) => /^1\.\d+\.\d+$/.test(version) && name?.length <= 63);
  const problems = [...new Set((named ?? labelled).map(({ name }) => name))].flatMap((name) => {
    if (!byName.has(name)) return `Glance has no active image "${name}". Upload it, or take it out of spec.images.`;
    return isUnique(name) ? [] : `Glance has several images called "${name}". Rename all but one.`;
  });
  if ((named ?? labelled).length === 0) {
    problems.push("Glance has no image with the property sendan_kubernetes_version. See: sendan image build --help");
  }
  return { images: labelled.filter(({ name }) => isUnique(name)).slice(0, 200), problems };
}

/** The disk that a machine boots from, its flavor's own or a volume, must hold the images. */
export function flavorOffer(
  all: Flavor[],
  images: Image[],
  named: string[] | undefined,
  bootVolume?: OpenStackSettings["bootVolume"],
): Offer<"flavors"> {
  const disk = Math.max(1, ...images.map(({ min_disk }) => min_disk));
  const ram = Math.max(0, ...images.map(({ min_ram }) => min_ram));
  const hasRoom = (flavor: Flavor): boolean => Math.max(flavor.disk, bootVolume?.sizeGiB ?? 0) >= disk;
  const fit = all.filter((flavor) => hasRoom(flavor) && flavor.ram >= ram);
  const byVolume = (some: Flavor[]): string =>
    some.every(hasRoom) ? "" : ` To boot from a volume, set openstack.bootVolume.sizeGiB to ${disk} or more.`;
  const need = `${disk} GiB of disk${ram > 0 ? ` and ${ram} MiB of memory` : ""}`;
  const problems = (named ?? [])
    .filter((name) => !fit.some((flavor) => flavor.name === name))
    .map((name) => {
      const unfit = all.filter((flavor) => flavor.name === name);
      const cause =
        unfit.length > 0
          ? `The flavor "${name}" lacks the ${need} that a machine needs.`
          : `Nova has no flavor "${name}".`;
      return `${cause} ${chooseFrom(fit.map((flavor) => flavor.name))}.${byVolume(unfit)}`;
    });
  if (!named && fit.length === 0)
    problems.push(`Nova has no flavor with ${need}. Ask the cloud's operator for one.${byVolume(all)}`);
  return { flavors: fit.map(({ name, vcpus, ram }) => ({ name, cores: vcpus, memoryMiB: ram })), problems };
}

export function zoneOffer(all: Zone[], named: string[] | undefined): Offer<"zones" | "downZones"> {
  const names = all.map(({ zoneName }) => zoneName).sort();
  const isUp = (zone: string): boolean =>
    all.some(({ zoneName, zoneState }) => zoneName === zone && zoneState.available);
  const zones = (named ?? names).filter(isUp);
  // A zone also leaves the list while its cell is down, which must not make the clusters that name it invalid.
  const down = (named ?? names).filter((zone) => !isUp(zone));
  const problems = down
    .filter((zone) => !names.includes(zone))
    .map((zone) => `Nova has no availability zone "${zone}". ${chooseFrom(names)}.`);
  if (zones.length === 0 && down.length > problems.length)
    problems.push(`No availability zone takes servers: ${down.join(", ")}. Ask the cloud's operator.`);
  return { zones, downZones: down.length > 0 ? down : undefined, problems };
}

/** Machines that count as load balancers could reach other clusters' members, and claim any client's address. */
export function subnetProblems(machines: Subnet, balancers: Subnet): string[] {
  if (!overlaps(machines.cidr, balancers.cidr)) return [];
  return [
    "balancerSubnet shares addresses with machineSubnet, so security groups cannot tell load balancers from " +
      "other clusters' machines. Give them a subnet of their own, or accept that by setting octavia.sourceRanges.",
  ];
}
