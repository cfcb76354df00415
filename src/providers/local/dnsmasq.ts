// Two dnsmasq processes. A new record restarts the one for DNS, and must not cost a booting machine its DHCP offer.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { writeAtomically } from "../../host/files.js";
import { acceptsConnections } from "../../host/sockets.js";
import { macAddress } from "../../ipv4.js";
import type { DnsRecord } from "../drivers.js";
import { type AddressPlan, domain, mtu } from "./addresses.js";
import { inCloud } from "./commands.js";
import type { Layout } from "./layout.js";
import type { Service } from "./services.js";

export const leaseFolder = ({ run }: Layout): string => join(run, "leases");

function dnsmasq(layout: Layout, options: string[]): Pick<Service, "config" | "argv"> {
  const shared = ["keep-in-foreground", "log-facility=-", "bind-interfaces", "no-resolv", "no-hosts"];
  return {
    config: `${[...shared, ...options].join("\n")}\n`,
    argv: (file) => inCloud(layout, ["dnsmasq", `--conf-file=${file}`, "--pid-file="]),
  };
}

export function dhcpService(layout: Layout, plan: AddressPlan): Service {
  return {
    name: "dhcp",
    ...dnsmasq(layout, [
      "port=0",
      "interface=back",
      `dhcp-range=${plan.router},static,255.255.128.0,infinite`,
      `dhcp-hostsdir=${leaseFolder(layout)}`,
      `dhcp-option=option:router,${plan.router}`,
      `dhcp-option=option:dns-server,${plan.services}`,
      `dhcp-option-force=option:mtu,${mtu}`,
      "dhcp-authoritative",
      "dhcp-rapid-commit",
      // A port's next machine has another client ID, and is to get the same address.
      "dhcp-ignore-clid",
      "leasefile-ro",
      "no-ping",
      "quiet-dhcp",
    ]),
    ready: (pid) => readFileSync(`/proc/${pid}/net/udp`, "utf8").includes(" 00000000:0043 "),
  };
}

/** dnsmasq reads the file as it appears. It is never withdrawn, since an address always has the same MAC. */
export function offerAddress(layout: Layout, address: string): Promise<void> {
  return writeAtomically(join(leaseFolder(layout), address), `${macAddress(address)},${address}\n`, { mode: 0o644 });
}

/** Without egress there is no upstream server, so other names are refused at once. */
export function dnsService(layout: Layout, plan: AddressPlan, records: DnsRecord[], egress: boolean): Service {
  // Without a `local` of its own, a wildcard's names would not exist at all for a client that asks for IPv6.
  const line = ({ name, address }: DnsRecord) =>
    name.startsWith("*.") ? `address=/${name}/${address}\nlocal=/${name}/` : `host-record=${name},${address}`;
  return {
    name: "dns",
    ...dnsmasq(layout, [
      `listen-address=${plan.services}`,
      `local=/${domain}/`,
      ...(egress ? [`server=${plan.egressDns}`] : []),
      ...records.map(line),
    ]),
    ready: () => acceptsConnections({ host: plan.services, port: 53 }),
  };
}
