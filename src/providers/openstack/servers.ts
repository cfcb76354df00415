import type { OpenStackSettings } from "../../api/openstack.js";
import { maxUserDataBytes, packUserData } from "../../bootstrap/cloud-config.js";
import { messageOf } from "../../errors.js";
import { CloudError, type ComputeDriver, hasTags, type Server, type ServerRequest, type Tags } from "../drivers.js";
import type { Api } from "./api.js";
import { labelled, narrowestMark, portMark, readMetadata, toMarks, toMetadata } from "./labels.js";
import { findExactlyOne, type Layout } from "./layout.js";
import { batched, waitBriefly } from "./pacing.js";
import { bootSource, chooseZone } from "./placement.js";
import { redacted, tolerate } from "./refusals.js";
import type { ServerGroups } from "./server-groups.js";

export interface NovaServer {
  id: string;
  name: string;
  status: string;
  "OS-EXT-STS:task_state"?: string | null;
  "OS-EXT-STS:power_state"?: number;
  "OS-EXT-AZ:availability_zone"?: string;
  /** A hash of its hypervisor's name, which any member of the project may see. Empty before it has one. */
  hostId?: string;
  locked?: boolean;
  metadata?: Tags;
  fault?: { message: string };
}

const poweredOn = 1;

/** The states in which nothing runs and the disk is whole, each with the action that ends it. */
const startActions: Record<string, string> = {
  SHUTOFF: "os-start",
  PAUSED: "unpause",
  SUSPENDED: "resume",
  SHELVED: "unshelve",
  SHELVED_OFFLOADED: "unshelve",
  SOFT_DELETED: "restore",
};

/** Only what Nova is sure of counts as off: a server in ERROR after a failed migration still runs. */
export function serverState(server: NovaServer): Server["state"] {
  const task = server["OS-EXT-STS:task_state"];
  if (server.status in startActions || server.status === "DELETED") return "stopped";
  if (task === "powering-off" || task === "deleting") return "stopping";
  if (server.status === "BUILD") return "starting";
  return server.status === "ERROR" && server["OS-EXT-STS:power_state"] !== poweredOn ? "failed" : "running";
}

/** The ID has the form that cloud-provider-openstack writes and reads. */
function identity(id: string, region: string, zone: string | undefined): Server["identity"] {
  return { providerId: `openstack:///${id}`, ...(region && { region }), ...(zone && { zone }) };
}

function fromNova(server: NovaServer, region: string): Server[] {
  const { id, name, metadata, fault, hostId } = server;
  const own = readMetadata(metadata);
  if (!own) return [];
  const state = serverState(server);
  const why = state === "failed" && { fault: redacted(fault?.message ?? "") };
  const place = {
    ...(hostId && { host: hostId }),
    identity: identity(id, region, server["OS-EXT-AZ:availability_zone"]),
  };
  return [{ id, name, ...own, state, ...place, ...why }];
}

interface BoundPort {
  description?: string;
  device_id: string;
  device_owner: string;
}

type ServerMethod = "listServers" | "createServer" | "stopServer" | "startServer" | "deleteServer";
export type ServerDriver = Pick<ComputeDriver, ServerMethod> & {
  serverOn(portId: string): Promise<Server | undefined>;
};

export function serverDriver(
  api: Api,
  layout: Layout,
  groups: ServerGroups,
  settings: OpenStackSettings,
): ServerDriver {
  const faults = new Map<string, NovaServer["fault"]>();
  const creating = new Set<string>();
  let turn = 0;
  const find = batched(async (marks) => {
    const query = { "tags-any": marks.join(",") };
    const listed = await api.list<NovaServer>("compute", "/servers/detail", "servers", query);
    // A list leaves out the fault of a server that never reached a host, so each such server is asked for it once.
    for (const server of listed.filter((one) => serverState(one) === "failed" && !one.fault)) {
      server.fault = faults.get(server.id) ?? (await fetch(server.id).catch(tolerate("not-found")))?.fault;
      faults.set(server.id, server.fault);
    }
    const { region } = await api.project();
    return listed.flatMap((server) => fromNova(server, region));
  });
  const listedOn = async (portId: string): Promise<Server | undefined> =>
    (await find(portMark(portId))).find((server) => server.portId === portId);
  const fetch = async (id: string): Promise<NovaServer> =>
    (await api.get<{ server: NovaServer }>("compute", `/servers/${id}`)).server;

  const portsMarked = batched((marks) =>
    api.listOwn<BoundPort>("network", "/ports", "ports", {
      "tags-any": marks.join(","),
      fields: ["description", "device_id", "device_owner"],
    }),
  );

  /** Nova's lists leave out a cell that is down, without a word. Neutron still knows which server stands on a port. */
  async function boundTo(port: BoundPort | undefined): Promise<Server[]> {
    if (!port?.device_id || !port.device_owner.startsWith("compute:")) return [];
    try {
      return fromNova(await fetch(port.device_id), (await api.project()).region);
    } catch (error) {
      if (error instanceof CloudError && error.kind === "not-found") return [];
      const cause = `Nova does not list the server ${port.device_id}, nor say that it is gone. Its cell may be down`;
      throw new CloudError("unavailable", `${cause}: ${messageOf(error)}`);
    }
  }

  /** Nova refuses every change to a locked server. A project may lift its own locks, but not an administrator's. */
  async function unlocking(id: string, change: () => Promise<unknown>): Promise<void> {
    await change().catch(async (error) => {
      tolerate("conflict")(error);
      if (!(await fetch(id)).locked) throw error;
      await act(id, "unlock").catch((refusal) => {
        tolerate("denied")(refusal);
        const wayOut = `Have them run: openstack server unlock ${id}`;
        throw new CloudError("denied", `an administrator of the cloud has locked its server. ${wayOut}`);
      });
      await change();
    });
  }

  const act = (id: string, action: string, how: object | null = null): Promise<unknown> =>
    api.post("compute", `/servers/${id}/action`, { [action]: how });

  async function create(request: ServerRequest): Promise<Server> {
    const { name, tags, portId, antiAffinityGroup, userData } = request;
    const packed = packUserData(userData);
    const encoded = packed.toString("base64");
    if (packed.length > maxUserDataBytes) {
      const cause = `its user data is ${packed.length} bytes compressed, and Nova takes ${maxUserDataBytes}`;
      throw new CloudError("invalid", `${name}: ${cause}. Give the Provider fewer trusted CAs or SSH keys.`);
    }
    const [flavors, images, user] = await Promise.all([
      layout.flavors(10_000),
      layout.images(10_000),
      listedOn(portId),
    ]);
    // Nova sees the port as free until the first server has reached a host.
    if (user) throw new CloudError("conflict", `the port ${portId} is already used by ${user.name}`);
    const flavor = findExactlyOne("flavor", request.flavor, flavors);
    const { fields, microversion } = bootSource(
      flavor,
      findExactlyOne("image", request.image, images),
      settings.bootVolume,
    );
    const zone = settings.zones
      ? chooseZone(request.zone, settings.zones, await layout.zones(10_000), turn++)
      : request.zone;
    const { region } = await api.project();
    const server = {
      name,
      flavorRef: flavor.id,
      ...fields,
      availability_zone: zone,
      networks: [{ port: portId }],
      config_drive: true,
      user_data: encoded,
      metadata: toMetadata(tags, portId),
      tags: [...toMarks(tags), portMark(portId)],
    };
    const boot = (group?: string): Promise<{ server: { id: string } }> =>
      api.call("compute", "POST", "/servers", {
        json: { server, ...(group && { "os:scheduler_hints": { group } }) },
        secrets: [encoded],
        microversion,
      });
    const made = await (antiAffinityGroup ? groups.join(antiAffinityGroup, boot) : boot());
    const { id } = made.server;
    return { id, name, tags, portId, state: "starting", identity: identity(id, region, zone) };
  }

  return {
    async serverOn(portId) {
      const listed = await listedOn(portId);
      if (listed) return listed;
      const found = await api.get<{ port: BoundPort }>("network", `/ports/${portId}`).catch(tolerate("not-found"));
      return (await boundTo(found?.port))[0];
    },

    async listServers(tags) {
      const mark = narrowestMark(tags);
      const listed = (await find(mark)).filter((server) => hasTags(server, tags));
      // Only an empty answer about one owner makes the caller conclude that a server is gone, so only that is checked
      // against Neutron.
      if (listed.length > 0 || !tags.owner) return listed;
      const ports = labelled(await portsMarked(mark), tags);
      return (await Promise.all(ports.map(boundTo))).flat().filter((server) => hasTags(server, tags));
    },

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
      await unlocking(id, () => act(id, "os-stop")).catch(async (error) => {
        tolerate("conflict")(error);
        if (["starting", "running"].includes(serverState(await fetch(id)))) throw error;
      });
    },

    async startServer(id) {
      const server = await fetch(id);
      if (server["OS-EXT-STS:task_state"]) return;
      const action = startActions[server.status];
      if (action) await unlocking(id, () => act(id, action));
      if (serverState(server) === "failed") await unlocking(id, () => act(id, "reboot", { type: "HARD" }));
    },

    async deleteServer(id) {
      const portId = readMetadata((await fetch(id).catch(tolerate("not-found")))?.metadata)?.portId;
      await unlocking(id, () => api.delete("compute", `/servers/${id}`));
      // Its port is released next, which is refused until it is gone.
      if (portId) await waitBriefly(async () => (await find(portMark(portId))).every((server) => server.id !== id));
      faults.delete(id);
    },
  };
}
