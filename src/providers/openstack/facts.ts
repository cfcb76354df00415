import type { OpenStackSettings } from "../../api/openstack.js";
import type { Provider } from "../../api/provider.js";
import { messageOf } from "../../errors.js";
import { chooseFrom } from "../../words.js";
import type { CloudFacts } from "../drivers.js";
import type { Api } from "./api.js";
import { anyAge, dnsDomain, type Layout } from "./layout.js";
import { flavorOffer, imageOffer, subnetProblems, zoneOffer } from "./offer.js";
import { cached } from "./pacing.js";
import { quotaProblems, readQuotas } from "./quotas.js";
import { routerAddresses, sharedSubnetProblems } from "./sources.js";

export interface FactSources {
  api: Api;
  layout: Layout;
  settings: OpenStackSettings;
  spec: Pick<Provider["spec"], "images" | "flavors">;
}

/**
 * How long an answer is cached, since it takes over a dozen calls. One with problems is kept less long, so that a
 * repair shows soon.
 */
const keptMs = { sound: 300_000, troubled: 60_000 };

/** Every survey calls this, so it mostly answers from memory. */
export function cachedFacts(subject: FactSources): () => Promise<CloudFacts> {
  let last: CloudFacts | undefined;
  const facts = cached(async () => {
    try {
      last = await fetchFacts(subject);
    } catch (error) {
      // Surveys find dead machines, and must go on while Glance, say, is down.
      if (!last) throw error;
      last = { ...last, problems: [asSentence(error)] };
    }
    return last;
  });
  return () => facts(last?.problems?.length ? keptMs.troubled : keptMs.sound);
}

function asSentence(error: unknown): string {
  return messageOf(error)
    .replace(/^./, (first) => first.toUpperCase())
    .replace(/\.?$/, ".");
}

async function fetchFacts(subject: FactSources): Promise<CloudFacts> {
  const { api, layout, settings, spec } = subject;
  const { id, region } = await api.project();
  type Zones = { availabilityZoneInfo: { zoneName: string }[] };
  const [{ machines, balancers }, allFlavors, allImages, { availabilityZoneInfo }] = await Promise.all([
    layout.subnets(0),
    layout.flavors(0),
    layout.images(0),
    api.get<Zones>("compute", "/os-availability-zone"),
  ]);
  const images = imageOffer(allImages, spec.images);
  const offered = allImages.filter((image) => (spec.images ?? images.images).some(({ name }) => name === image.name));
  const flavors = flavorOffer(allFlavors, offered, spec.flavors);
  const allZones = availabilityZoneInfo.map(({ zoneName }) => zoneName);
  const zones = zoneOffer(allZones, settings.zones);

  const [smallest = { cores: 1, memoryMiB: 1 }] = flavors.flavors
    .filter(({ name }) => spec.flavors?.includes(name) ?? true)
    .sort((a, b) => a.memoryMiB - b.memoryMiB);
  const none = (): string[] => [];
  const trustsSubnet = !settings.octavia?.sourceRanges && machines !== balancers;
  const checks = [
    layout.dnsZone(0).then(none),
    layout.floatingNetwork(0).then(none),
    layout.octaviaFlavor(0).then(none),
    octaviaProblems(subject),
    portSecurityProblems(api, machines.network_id),
    trustsSubnet ? sharedSubnetProblems(api, balancers) : Promise.resolve([]),
    readQuotas(api, layout, { smallest, floating: settings.floatingNetwork !== undefined }).then(quotaProblems),
  ];
  const found = await Promise.all(checks.map((check) => check.catch((error) => [asSentence(error)])));
  // A missing network is among the problems already.
  const external = await layout.floatingNetwork(anyAge).catch(() => undefined);
  const routers = settings.floatingNetwork ? external && (await routerAddresses(api, external.id)) : [];

  return {
    // The region is part of it, since credentials for another region would also make every server look gone.
    project: `${id}@${region}`,
    flavors: flavors.flavors,
    images: images.images,
    zones: zones.zones,
    domain: dnsDomain(settings),
    ranges: [...new Set([machines.cidr, balancers.cidr])],
    apiCallers: routers && [...new Set([...settings.managerRanges, ...routers])],
    problems: [
      ...[images, flavors, zones].flatMap(({ problems }) => problems),
      ...subnetProblems(machines, balancers, settings.octavia?.sourceRanges),
      ...found.flat(),
    ],
  };
}

/** This is also the call that finds out whether the user has a role in Octavia. */
async function octaviaProblems({ api, settings }: FactSources): Promise<string[]> {
  const wanted = settings.octavia?.provider;
  const providers = await api.list<{ name: string }>("load-balancer", "/lbaas/providers", "providers");
  const names = providers.map(({ name }) => name);
  if (wanted && !names.includes(wanted)) return [`Octavia has no provider "${wanted}". ${chooseFrom(names)}.`];
  const onlyOvn = wanted ? wanted === "ovn" : names.every((name) => name === "ovn");
  return onlyOvn
    ? ["Octavia's ovn provider has no HTTP checks or PROXY protocol. Set octavia.provider to another."]
    : [];
}

async function portSecurityProblems(api: Api, networkId: string): Promise<string[]> {
  type Reply = { network: { name: string; port_security_enabled?: boolean } };
  const { name, port_security_enabled = true } = (await api.get<Reply>("network", `/networks/${networkId}`)).network;
  if (port_security_enabled) return [];
  return [`The network "${name}" has no port security, so machines can have no security groups. Enable it.`];
}
