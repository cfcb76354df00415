// The local cloud, but that the machines of some roles are virtual machines. The controllers cannot tell.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { type Cloud, hasTags, type Server } from "../../src/providers/drivers.js";
import type { Layout } from "../../src/providers/local/layout.js";
import { serveCloud } from "../../src/providers/remote/server.js";
import { type Guest, type GuestRequest, startGuest } from "./guest.js";

export async function serveQemuCloud(
  local: Cloud,
  layout: Layout,
  shared: Omit<GuestRequest, "name" | "address" | "userData">,
  isVirtual: (role: string) => boolean,
) {
  const servers = new Map<string, Omit<Server, "state"> & { guest: Guest }>();
  const view = ({ guest, ...server }): Server => ({ ...server, state: guest.ended.aborted ? "stopped" : "running" });
  const compute: Cloud["compute"] = {
    ...local.compute,
    listServers: async (tags) => [
      ...(await local.compute.listServers(tags)),
      ...[...servers.values()].filter((server) => hasTags(server, tags)).map(view),
    ],
    async createServer(request) {
      const { name, tags, portId, userData } = request;
      if (!isVirtual(tags.role)) return local.compute.createServer(request);
      const { address } = (await local.compute.listPorts({ owner: tags.owner })).find(({ id }) => id === portId);
      const id = randomUUID();
      const guest = await startGuest(layout, { ...shared, folder: join(shared.folder, id), name, address, userData });
      servers.set(id, { id, name, tags, portId, guest });
      return view(servers.get(id));
    },
    async stopServer(id, options) {
      const guest = servers.get(id)?.guest;
      if (!guest) return local.compute.stopServer(id, options);
      return options.force ? guest.cutPower() : guest.pressPowerButton();
    },
    async deleteServer(id) {
      await (servers.get(id)?.guest.cutPower() ?? local.compute.deleteServer(id));
      servers.delete(id);
    },
  };
  const server = await serveCloud({ ...local, compute }, { url: "http://127.0.0.1:0", token: randomUUID() });
  return {
    endpoint: server.endpoint,
    guestNamed: (name: string) => [...servers.values()].find((server) => server.name === name).guest,
    async close() {
      await Promise.all([...servers.values()].map(({ guest }) => guest.cutPower()));
      await server.close();
    },
  };
}
