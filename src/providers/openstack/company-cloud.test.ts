// The whole driver against canned answers, for what the services of the OpenStack suite lack: Cinder, OVN and zones.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { openStackSettings } from "../../api/openstack.js";
import { connectOpenStack } from "./index.js";

const zone = (zoneName: string, available = true) => ({ zoneName, zoneState: { available } });
const subnet = { id: "s", name: "k8s", network_id: "n", cidr: "192.0.2.0/24", project_id: "p", enable_dhcp: true };
const limits = (absolute = {}) => ({ limits: { absolute } });
const flavor = (name: string, disk: number) => ({ id: `${name}-id`, name, vcpus: 2, ram: 2048, disk });
const image = { id: "image-id", name: "node", sendan_kubernetes_version: "1.34.3", min_disk: 10, min_ram: 0 };

const sound = {
  "/compute/v2.1/flavors/detail": { flavors: [flavor("diskless", 0), flavor("local", 40)] },
  "/compute/v2.1/os-availability-zone": { availabilityZoneInfo: [zone("a"), zone("b"), zone("c", false), zone("d")] },
  "/compute/v2.1/limits": limits(),
  "/compute/v2.1/servers/detail": { servers: [] },
  "/compute/v2.1/servers": { server: { id: "uuid" } },
  "/image/v2/images": { images: [image] },
  "/network/v2.0/subnets": { subnets: [subnet] },
  "/network/v2.0/networks/n": { network: { name: "k8s" } },
  "/load-balancer/v2/lbaas/providers": { providers: [{ name: "ovn" }] },
  "/volumev3/v3/types": { volume_types: [{ id: "ssd-id", name: "ssd" }] },
  "/volumev3/v3/limits": limits(),
};

async function cloudWith(
  openstack = {},
  answers = {},
  services = ["compute", "network", "image", "load-balancer", "volumev3"],
) {
  const made = [];
  const server = createServer(async (request, response) => {
    const [path, sent] = [new URL(request.url, url).pathname, await text(request)];
    if (path.endsWith("/servers"))
      made.push({ ...JSON.parse(sent).server, version: request.headers["openstack-api-version"] });
    const catalog = services.map((type) => ({
      type,
      endpoints: [{ interface: "public", region_id: "One", url: `${url}/${type}` }],
    }));
    const token = {
      issued_at: "2030-01-01T00:00:00Z",
      expires_at: "2030-01-02T00:00:00Z",
      project: { id: "p" },
      catalog,
    };
    const answer = { "/v3/auth/tokens": { token }, ...sound, ...answers }[path];
    response.writeHead(answer ? 200 : 404, { "x-subject-token": "t" }).end(JSON.stringify(answer));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const auth = { auth_url: url, application_credential_id: "id", application_credential_secret: "secret" };
  const places = { machineSubnet: "k8s", balancerSubnet: "k8s", managerRanges: ["10.9.0.0/24"], callsPerSecond: 1000 };
  const settings = openStackSettings.parse({ ...places, octavia: { provider: "ovn" }, ...openstack });
  const clouds = { it: { auth, auth_type: "v3applicationcredential" } };
  const cloud = connectOpenStack({ openstack: settings }, { "clouds.yaml": stringify({ clouds }) });
  const create = (more = {}) =>
    cloud.compute.createServer({
      name: "m",
      tags: {},
      portId: crypto.randomUUID(),
      flavor: "local",
      image: "node",
      userData: "",
      ...more,
    });
  return { cloud, made, create };
}

test("a cloud with OVN, one subnet and no Designate is sound, and offers no zone that is down", async () => {
  const { cloud } = await cloudWith();
  expect(await cloud.describe()).toMatchObject({
    ...{ problems: [], balancersPassThrough: true, manualDns: true, domain: "sendan.internal" },
    ...{ zones: ["a", "b", "d"], downZones: ["c"], flavors: [{ name: "local" }] },
  });
  expect(await cloud.dns.list({})).toEqual([]);
});

test.each([
  [
    { dnsZone: "k8s.test" },
    ["compute", "network", "image"],
    /no public endpoint of Octavia, Designate in One.* leave dnsZone out/,
  ],
  [{ machineSubnet: "one", balancerSubnet: "two" }, undefined, /no IPv4 subnet "one" nor "two"\. Choose from: k8s/],
])("with %j, all that is missing is named at once", async (settings, services, message) => {
  await expect((await cloudWith(settings, {}, services)).cloud.describe()).rejects.toThrow(message);
});

test.each([
  [{ octavia: {} }, {}, [/shares addresses/, /Set octavia.provider to ovn/]],
  [{ zones: ["c"] }, {}, [/No availability zone takes servers: c/]],
  [{ bootVolume: { type: "nvme" } }, {}, [/no volume type "nvme"\. Choose from: ssd/]],
  [
    { bootVolume: {} },
    { "/volumev3/v3/limits": limits({ maxTotalVolumeGigabytes: 100, totalGigabytesUsed: 30 }) },
    [/Cinder's quota of gigabytes has 70 of 100 left, and the smallest cluster needs 80/],
  ],
  [{}, { "/network/v2.0/subnets": { subnets: [{ ...subnet, enable_dhcp: false }] } }, [/has no DHCP/]],
  [
    { floatingNetwork: "public" },
    {
      "/network/v2.0/networks": { networks: [{ id: "x", name: "public" }] },
      "/network/v2.0/ports": { ports: [] },
      "/network/v2.0/routers": { routers: [] },
    },
    [/balancerSubnet is on no router/],
  ],
])("with %j, the cloud's problems are named", async (settings, answers, problems) => {
  const { cloud } = await cloudWith(settings, answers);
  expect((await cloud.describe()).problems).toEqual(problems.map((one) => expect.stringMatching(one)));
});

test("a cloud that has lost Cinder is still surveyed", async () => {
  const { cloud } = await cloudWith({ bootVolume: {} }, {}, ["compute", "network", "image", "load-balancer"]);
  expect((await cloud.describe()).problems).toEqual([expect.stringContaining("Without Cinder, leave bootVolume out")]);
});

test("only a flavor with too small a disk boots from a volume, which goes with its server", async () => {
  const { cloud, made, create } = await cloudWith({ bootVolume: { type: "ssd" } });
  expect((await cloud.describe()).flavors).toHaveLength(2);
  await create({ flavor: "diskless" });
  expect((await create()).identity).toEqual({ providerId: "openstack:///uuid", region: "One" });
  const root = { boot_index: 0, source_type: "image", uuid: "image-id", destination_type: "volume" };
  expect(
    made.map(({ imageRef, block_device_mapping_v2, version }) => [imageRef, block_device_mapping_v2, version]),
  ).toEqual([
    [undefined, [{ ...root, volume_size: 20, volume_type: "ssd", delete_on_termination: true }], "compute 2.67"],
    ["image-id", undefined, "compute 2.64"],
  ]);
});

test("servers that name no zone take the Provider's working ones in turn, and none goes to another", async () => {
  const { made, create } = await cloudWith({ zones: ["a", "b", "c"] });
  for (const _ of [1, 2, 3]) await create();
  await expect(create({ zone: "d" })).rejects.toThrow('openstack.zones leaves out the zone "d"');
  expect(made.map(({ availability_zone }) => availability_zone)).toEqual(["a", "b", "a"]);
});
