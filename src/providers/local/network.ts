// The cloud is a network namespace. Its link `front` leads to the host, and its bridge `back` to the machines.
import { existsSync, statfsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { macAddress } from "../../ipv4.js";
import { type AddressPlan, mtu } from "./addresses.js";
import { inCloud, ip, run } from "./commands.js";
import type { Layout } from "./layout.js";

const nsfsMagic = 0x6e736673;

/** False before the first start, after a stop and after a reboot of the host. */
export function hasNamespace({ namespace }: Layout): boolean {
  return existsSync(namespace) && statfsSync(namespace).type === nsfsMagic;
}

export async function hasLink(where: Layout | "host", name: string): Promise<boolean> {
  const links = JSON.parse(await ip(where, "link show")) as { ifname: string }[];
  return links.some(({ ifname }) => ifname === name);
}

/** A link also goes by itself, a moment after the namespace of its other end. */
export async function removeLink(where: Layout | "host", name: string): Promise<void> {
  await ip(where, `link delete ${name}`).catch(async (error) => {
    if (await hasLink(where, name)) throw error;
  });
}

/** Makes what is missing, and disturbs nothing that is there. */
export async function ensureNetwork(layout: Layout, plan: AddressPlan): Promise<void> {
  if (!hasNamespace(layout)) {
    await writeFile(layout.namespace, "");
    await run(["unshare", `--net=${layout.namespace}`, "true"]);
  }
  if (!(await hasLink(layout, "front"))) {
    await removeLink("host", layout.name);
    await ip("host", `link add ${layout.name} type veth peer name front netns ${layout.namespace}`);
  }
  await configureCloud(layout, plan);
  await ip(
    "host",
    `address replace ${plan.host}/17 dev ${layout.name}`,
    `link set ${layout.name} up`,
    `route replace ${plan.back} via ${plan.services}`,
  );
}

/** The inside of the cloud's namespace, once it has its link `front`. */
export async function configureCloud(layout: Layout, plan: AddressPlan): Promise<void> {
  if (!(await hasLink(layout, "back")))
    await ip(layout, `link add back address ${macAddress(plan.router)} type bridge`);
  // These are the namespace's own settings. Traffic between machines is routed, and must not be told a shorter way.
  const settings = [
    "net.ipv4.ip_forward=1",
    "net.bridge.bridge-nf-call-iptables=0",
    ...["all", "back"].map((link) => `net.ipv4.conf.${link}.send_redirects=0`),
  ];
  await run(inCloud(layout, ["sysctl", "--ignore", "--write", ...settings]));
  await ip(
    layout,
    `address replace ${plan.services}/17 dev front`,
    `address replace ${plan.router}/17 dev back`,
    ...["lo", "front", "back"].map((link) => `link set ${link} up`),
  );
}

/** Gives a process's namespace an eth0 on the back network. An address keeps its MAC, so no ARP cache goes stale. */
export async function plugIn(layout: Layout, link: string, address: string, pid: number): Promise<void> {
  await ip(
    layout,
    `link add ${link} mtu ${mtu} type veth peer name eth0 address ${macAddress(address)} netns ${pid}`,
    `link set ${link} master back up`,
    // Forgets a failed look-up, which would otherwise hold up the first packets.
    `neighbour replace ${address} lladdr ${macAddress(address)} nud stale dev back`,
  );
}

/** A machine that is off the bridge keeps its carrier, so it cannot tell why nobody answers. */
export async function setConnected(layout: Layout, link: string, connected: boolean): Promise<void> {
  await ip(layout, `link set ${link} ${connected ? "master back" : "nomaster"}`);
}
