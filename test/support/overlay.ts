// Nodes on one LAN, each with the overlay agent, and pods that the real CNI plug-in wires.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { execa } from "execa";
import { expect } from "vitest";
import { installPackages } from "../../src/host/packages.js";
import { Nodes } from "../../src/kube/objects/kinds.js";
import { waitFor } from "../../src/time.js";
import { type AgentPod, createAgentPod, installAddon } from "./agent-pod.js";
import { startApiServer } from "./api-server.js";
import { type NetworkHost, startNetworkHost } from "./network-host.js";

export type OverlayLab = Awaited<ReturnType<typeof startOverlayLab>>;
export type OverlayNode = Awaited<ReturnType<OverlayLab["startNode"]>>;

/** An address of the LAN's router, which the agents are told is the cloud's metadata service. */
export const metadataStandIn = "198.51.100.254";

/** The address under which a host's port 80, or another that tells, sees a caller. */
export const seenAs = async (from: NetworkHost, to: string, port = 80) => text(await from.connect(to, port));

export const teller = () => createServer((socket) => socket.on("error", () => {}).end(socket.remoteAddress));

export async function startOverlayLab() {
  const hosts: NetworkHost[] = [];
  const agents: AgentPod[] = [];

  /** Port 80 tells a caller its address, and port 7 echoes. */
  async function startHost() {
    const host = await startNetworkHost();
    hosts.push(host);
    await host.serve(teller(), "0.0.0.0", 80);
    await host.serve(
      createServer((socket) => socket.pipe(socket)),
      "0.0.0.0",
      7,
    );
    return host;
  }

  await installPackages(["containernetworking-plugins", "nftables", "socat"]);
  const [api, lan] = await Promise.all([startApiServer(), startHost()]);
  await installAddon(api, "overlay");
  await lan.ip(
    "link add lan up type bridge",
    "address add 192.0.2.1/24 dev lan",
    `address add ${metadataStandIn}/24 dev lo`,
  );

  async function register(name: string, address: string, subnet: number, ready: boolean) {
    const conditions = [{ type: "Ready", status: ready ? "True" : "False" }];
    const status = { addresses: [{ type: "InternalIP", address }], conditions };
    await api.client.create(Nodes, { metadata: { name }, spec: { podCIDR: `10.244.${subnet}.0/24` }, status });
  }

  async function startNode(name: string, address: string, subnet: number, { plugged = true } = {}) {
    const host = await startHost();
    await lan.ip(`link add ${name} master lan type veth peer name eth0 netns ${host.pid}`);
    if (plugged) await lan.ip(`link set ${name} up`);
    await host.ip("link set eth0 mtu 1400 up", `address add ${address}/24 dev eth0`, "route add default via 192.0.2.1");
    await register(name, address, subnet, false);
    const agent = await createAgentPod(api, host, "overlay", { NODE_NAME: name, METADATA_ADDRESS: metadataStandIn });
    agents.push(agent);
    agent.start();
    const cniFile = join(agent.volume("run"), "10-sendan.conflist");

    return {
      name,
      host,
      agent,
      cniFile,
      /** Does kubelet's part. */
      async joined() {
        await waitFor(`${name} to join`, () => existsSync(cniFile)).catch(() => expect.fail(agent.log()));
        const status = { conditions: [{ type: "Ready", status: "True" }] };
        await api.client.patch(Nodes, { name }, { status }, { subresource: "status" });
      },
      /** Does the container runtime's part. Given a UID, it also leaves its record of the call. */
      async addPod(uid?: string) {
        const pod = await startHost();
        const {
          plugins: [plugin],
          ...network
        } = JSON.parse(readFileSync(cniFile, "utf8"));
        const env = {
          CNI_COMMAND: "ADD",
          CNI_CONTAINERID: `pod${pod.pid}`,
          CNI_NETNS: `/proc/${pod.pid}/ns/net`,
          CNI_IFNAME: "eth0",
          CNI_PATH: "/usr/lib/cni",
        };
        const input = JSON.stringify({
          ...network,
          ...plugin,
          ipam: { ...plugin.ipam, dataDir: agent.volume("leases") },
        });
        const result = JSON.parse(
          (await execa("nsenter", [...host.enter, `/usr/lib/cni/${plugin.type}`], { env, input })).stdout,
        );
        const record = JSON.stringify({ cniArgs: [["K8S_POD_UID", uid]], result });
        if (uid) writeFileSync(join(agent.volume("attachments"), `sendan-${pod.pid}-eth0`), record);
        return { ...pod, address: result.ips[0].address.split("/")[0] };
      },
      async health() {
        const socket = await host.connect("127.0.0.1", 10253);
        socket.write("GET /healthz HTTP/1.0\r\n\r\n");
        return text(socket);
      },
    };
  }

  async function stop() {
    await Promise.all(agents.map((agent) => agent.remove()));
    await Promise.all([api.stop(), ...hosts.map((host) => host.stop())]);
  }

  return { api, lan, register, startNode, stop };
}
