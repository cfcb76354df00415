import { CloudError, type ComputeDriver, hasTags, type Server, type ServerRequest, type Tags } from "../drivers.js";
import type { Api } from "./api.js";
import { marksOf, metadataOf, narrowestMark, portMark, readMetadata } from "./labels.js";
import { type Layout, theOne } from "./layout.js";
import { batched, settles } from "./pacing.js";
import { redacted, tolerate } from "./refusals.js";
import type { ServerGroups } from "./server-groups.js";

export interface NovaServer {
  id: string;
  name: string;
  status: string;
  "OS-EXT-STS:task_state"?: string | null;
  "OS-EXT-STS:power_state"?: number;
  /** A hash of its hypervisor's name, which any member of the project may see. Empty before it has one. */
  hostId?: string;
  metadata?: Tags;
  fault?: { message: string };
}

/** In base64 characters. */
const longestUserData = 65_535;
const poweredOn = 1;

/** Only what Nova is sure of counts as off: a server in ERROR after a failed migration still runs. */
export function stateOf(server: NovaServer): Server["state"] {
  const task = server["OS-EXT-STS:task_state"];
  if (["SHUTOFF", "SHELVED", "SHELVED_OFFLOADED", "SOFT_DELETED", "DELETED"].includes(server.status)) return "stopped";
  if (task === "powering-off" || task === "deleting") return "stopping";
  if (server.status === "BUILD") return "starting";
  return server.status === "ERROR" && server["OS-EXT-STS:power_state"] !== poweredOn ? "failed" : "running";
}

function fromNova(server: NovaServer): Server[] {
  const { id, name, metadata, fault, hostId } = server;
  const own = readMetadata(metadata);
  const state = stateOf(server);
  return own
    ? [
        {
          id,
          name,
          ...own,
          state,
          ...(hostId && { host: hostId }),
          ...(state === "failed" && { fault: redacted(fault?.message ?? "") }),
        },
      ]
    : [];
}

export type ServerDriver = Pick<ComputeDriver, "listServers" | "createServer" | "stopServer" | "deleteServer"> & {
  serverOn(portId: string): Promise<Server | undefined>;
};

export function serverDriver(api: Api, layout: Layout, groups: ServerGroups): ServerDriver {
  const faults = new Map<string, NovaServer["fault"]>();
  const creating = new Set<string>();
  const find = batched(async (marks) => {
    const query = { "tags-any": marks.join(",") };
    const listed = await api.list<NovaServer>("compute", "/servers/detail", "servers", query);
    // A list leaves out the fault of a server that never reached a host, so each such server is asked for it once.
    for (const server of listed.filter((one) => stateOf(one) === "failed" && !one.fault)) {
      server.fault = faults.get(server.id) ?? (await fetch(server.id).catch(tolerate("not-found")))?.fault;
      faults.set(server.id, server.fault);
    }
    return listed.flatMap(fromNova);
  });
  const serverOn = async (portId: string): Promise<Server | undefined> =>
    (await find(portMark(portId))).find((server) => server.portId === portId);
  const fetch = async (id: string): Promise<NovaServer> =>
    (await api.get<{ server: NovaServer }>("compute", `/servers/${id}`)).server;

  async function create(request: ServerRequest): Promise<Server> {
    const { name, tags, portId, flavor, image, zone, antiAffinityGroup, userData } = request;
    const encoded = Buffer.from(userData).toString("base64");
    if (encoded.length > longestUserData) {
      const cause = `its user data is ${Buffer.byteLength(userData)} bytes, and Nova takes 49149`;
      throw new CloudError("invalid", `${name}: ${cause}. Give the Provider fewer trusted CAs or SSH keys.`);
    }
    const [flavors, images, user] = await Promise.all([
      layout.flavors(10_000),
      layout.images(10_000),
      serverOn(portId),
    ]);
    // Nova sees the port as free until the first server has reached a host.
    if (user) throw new CloudError("conflict", `the port ${portId} is already used by ${user.name}`);
    const server = {
      name,
      flavorRef: theOne("flavor", flavor, flavors).id,
      imageRef: theOne("image", image, images).id,
      availability_zone: zone,
      networks: [{ port: portId }],
      config_drive: true,
      user_data: encoded,
      metadata: metadataOf(tags, portId),
      tags: [...marksOf(tags), portMark(portId)],
    };
    const boot = (group?: string): Promise<{ server: { id: string } }> =>
      api.call("compute", "POST", "/servers", {
        json: { server, ...(group && { "os:scheduler_hints": { group } }) },
        secrets: [encoded],
      });
    const made = await (antiAffinityGroup ? groups.join(antiAffinityGroup, boot) : boot());
    return { id: made.server.id, name, tags, portId, state: "starting" };
  }

  return {
    serverOn,

    listServers: async (tags) => (await find(narrowestMark(tags))).filter((server) => hasTags(server, tags)),

    async createServer(request) {
      const { portId } = request;
      // A create may wait its turn for longer than the pass that asked for it, and the next pass asks again.
      if (creating.has(portId))
        throw new CloudError("conflict", `a server is still being created on the port ${portId}`);
      creating.add(portId);
      return create(request).finally(() => creating.delete(portId));
    },

    /** Nova has one way to stop: it asks the system to shut down, and cuts the power after a minute. */
    async stopServer(id) {
      await api.post("compute", `/servers/${id}/action`, { "os-stop": null }).catch(async (error) => {
        tolerate("conflict")(error);
        if (["starting", "running"].includes(stateOf(await fetch(id)))) throw error;
      });
    },

    async deleteServer(id) {
      const portId = readMetadata((await fetch(id).catch(tolerate("not-found")))?.metadata)?.portId;
      await api.delete("compute", `/servers/${id}`);
      // Its port is released next, which is refused until it is gone.
      if (portId) await settles(async () => (await find(portMark(portId))).every((server) => server.id !== id));
      faults.delete(id);
    },
  };
}
