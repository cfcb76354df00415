import { win32 } from "node:path";
import type { Provider } from "../../api/provider.js";
import { type Cloud, CloudError } from "../drivers.js";
import { Api } from "./api.js";
import { balancerDriver } from "./balancers.js";
import { type Account, readAccount } from "./clouds-yaml.js";
import { dnsDriver, noDns } from "./dns.js";
import { cachedFacts } from "./facts.js";
import { anyAge, projectLayout } from "./layout.js";
import { type FloatingIp, floatingIpLister, portDriver } from "./ports.js";
import { securityGroupDriver } from "./security-groups.js";
import { ServerGroups } from "./server-groups.js";
import { serverDriver } from "./servers.js";

export { type Upload, uploadToGlance } from "./upload.js";

export type OpenStackSpec = Pick<Provider["spec"], "openstack" | "site" | "images" | "flavors" | "etcdAccess">;

/** The drivers for a Provider, from the files in its Secret. It makes no call until one is asked of it. */
export function connectOpenStack(spec: OpenStackSpec, secret: Record<string, string>, timeoutMs?: number): Cloud {
  const { openstack: settings, site } = spec;
  if (!settings) throw new CloudError("invalid", "the Provider has no spec.openstack. Name its subnets there.");
  const clouds = secret["clouds.yaml"] ?? secret["clouds.yml"];
  if (clouds === undefined) {
    throw new CloudError(
      "invalid",
      "the Provider's Secret has no key clouds.yaml. Make it with --from-file=clouds.yaml",
    );
  }
  const account = readAccount({ clouds, secure: secret["secure.yaml"] }, settings.cloud);
  const api = new Api(account, {
    callsPerSecond: settings.callsPerSecond,
    ca: authorityIn(secret, account),
    timeoutMs,
  });

  const layout = projectLayout(api, settings);
  const floatingIps = settings.floatingNetwork ? floatingIpLister(api) : async (): Promise<FloatingIp[]> => [];
  const serverGroups = new ServerGroups(api);
  const { serverOn, ...servers } = serverDriver(api, layout, serverGroups, settings);
  const { balancerOn, ...loadBalancers } = balancerDriver({ api, layout, octavia: settings.octavia, floatingIps });
  const portUser = async (portId: string): Promise<string | undefined> =>
    (await Promise.all([serverOn(portId), balancerOn(portId)])).find(Boolean)?.name;
  return {
    describe: cachedFacts({ api, layout, settings, spec }),
    compute: { ...portDriver({ api, layout, floatingIps, portUser, serverGroups }), ...servers },
    securityGroups: securityGroupDriver(api, async () => ({
      balancers: settings.octavia?.sourceRanges ?? [(await layout.subnets(anyAge)).balancers.cidr],
      manager: settings.managerRanges,
      administrators: site?.ssh?.from ?? [],
    })),
    loadBalancers,
    dns: settings.dnsZone ? dnsDriver(api, layout) : noDns,
  };
}

/** `cacert` is a path on somebody's own computer. The manager opens no such path: the file must be in the Secret. */
function authorityIn(secret: Record<string, string>, { caFile }: Account): string | undefined {
  const key = caFile && win32.basename(caFile);
  const pem = (key && secret[key]) || secret["ca.crt"] || secret.cacert;
  if (pem === undefined ? !key : pem.includes("-----BEGIN CERTIFICATE-----")) return pem;
  const cause =
    pem === undefined ? `clouds.yaml names the CA file ${key}, which is not in` : "the CA file is not PEM, in";
  throw new CloudError("invalid", `${cause} the Provider's Secret. Add it with --from-file=ca.crt=FILE`);
}
