import { type OpenStackSettings, usesOvn } from "../../api/openstack.js";
import { hasDirectEtcd, type Provider } from "../../api/provider.js";
import { messageOf } from "../../errors.js";
import { chooseFrom } from "../../words.js";
import type { CloudFacts } from "../drivers.js";
import type { Api } from "./api.js";
import { anyAge, dnsDomain, findExactlyOne, type Layout, type Named } from "./layout.js";
import { addressingProblems, portSecurityProblems, routerProblems } from "./networks.js";
import { flavorOffer, imageOffer, subnetProblems, zoneOffer } from "./offer.js";
import { cached } from "./pacing.js";
import { needsVolume } from "./placement.js";
import { quotaProblems, readQuotas } from "./quotas.js";
import { routerAddresses, sharedSubnetProblems } from "./sources.js";

export interface FactSources {
  api: Api;
  layout: Layout;
  settings: OpenStackSettings;
  spec: Pick<Provider["spec"], "images" | "flavors" | "openstack" | "etcdAccess">;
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
  await api.require(["compute", "network", "image", "load-balancer", ...(settings.dnsZone ? (["dns"] as const) : [])]);
  const [{ machines, balancers }, allFlavors, allImages, allZones] = await Promise.all([
    layout.subnets(0),
    layout.flavors(0),
    layout.images(0),
    layout.zones(0),
  ]);
  const { bootVolume } = settings;
  const images = imageOffer(allImages, spec.images);
  const offered = allImages.filter((image) => (spec.images ?? images.images).some(({ name }) => name === image.name));
  const flavors = flavorOffer(allFlavors, offered, spec.flavors, bootVolume);
  const zones = zoneOffer(allZones, settings.zones);

  const [smallest] = flavors.flavors
    .filter(({ name }) => spec.flavors?.includes(name) ?? true)
    .sort((a, b) => a.memoryMiB - b.memoryMiB);
  const bootsFromVolume = allFlavors.some(
    (flavor) => flavor.name === smallest?.name && needsVolume(flavor, bootVolume),
  );
  const needs = {
    smallest: smallest ?? { cores: 1, memoryMiB: 1 },
    floating: settings.floatingNetwork !== undefined,
    balancers: hasDirectEtcd({ spec }) ? 2 : 3,
    volumeGiB: bootsFromVolume ? bootVolume?.sizeGiB : undefined,
  };
  const none = (): string[] => [];
  // OVN's load balancers call from no address of their own, so no rule trusts their subnet.
  const trustsSubnet = !usesOvn(settings) && !settings.octavia?.sourceRanges;
  const checks = [
    layout.dnsZone(0).then(none),
    layout.floatingNetwork(0).then((external) => (external ? routerProblems(api, balancers) : [])),
    layout.octaviaFlavor(0).then(none),
    octaviaProblems(subject),
    checkCinder(subject).then(none),
    portSecurityProblems(api, machines.network_id),
    trustsSubnet && machines !== balancers ? sharedSubnetProblems(api, balancers) : Promise.resolve([]),
    readQuotas(api, layout, needs).then(quotaProblems),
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
    downZones: zones.downZones,
    domain: dnsDomain(settings),
    manualDns: settings.dnsZone ? undefined : true,
    balancersPassThrough: usesOvn(settings) || undefined,
    ranges: [...new Set([machines.cidr, balancers.cidr])],
    apiCallers: routers && [...new Set([...settings.managerRanges, ...routers])],
    problems: [
      ...[images, flavors, zones].flatMap(({ problems }) => problems),
      ...(trustsSubnet ? subnetProblems(machines, balancers) : []),
      ...addressingProblems(machines, balancers),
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
  if (!wanted && names.length > 0 && names.every((name) => name === "ovn"))
    return ["Octavia has only the provider ovn, which Sendan must be told of. Set octavia.provider to ovn."];
  return usesOvn(settings) && (settings.octavia?.flavor || settings.octavia?.sourceRanges)
    ? [
        "Octavia's ovn provider has no flavors, and no addresses to call from. Leave octavia.flavor and sourceRanges out.",
      ]
    : [];
}

/** Only new servers need Cinder, so the cloud is still surveyed without it. */
async function checkCinder({ api, settings: { bootVolume } }: FactSources): Promise<void> {
  if (!bootVolume) return;
  const types = await api.list<Named>("block-storage", "/types", "volume_types");
  if (bootVolume.type) findExactlyOne("volume type", bootVolume.type, types);
}
