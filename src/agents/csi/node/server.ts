import { rm } from "node:fs/promises";
import { promisify } from "node:util";
import {
  Server,
  ServerCredentials,
  type ServerUnaryCall,
  type sendUnaryData,
  status,
  type UntypedServiceImplementation,
} from "@grpc/grpc-js";
import type { SealKeys } from "../../../bootstrap/seal.js";
import { messageOf } from "../../../errors.js";
import { log } from "../../runtime.js";
import { driverName } from "../driver.js";
import type { Initiator } from "./connections.js";
import { expand, publish, stage, unpublish, unstage, volumeUsage } from "./mounts.js";
import {
  type ExpandRequest,
  type PublishRequest,
  type RegistrationOutcome,
  type StageRequest,
  services,
  type VolumeAt,
} from "./protocol.js";
import { Refusal } from "./refusal.js";
import { checkedVolumeId, withOpenedSecrets } from "./requests.js";

export interface Plugin {
  /** In the folder that the kubelet watches. It serves both the registration and the driver. */
  socket: string;
  nodeName: string;
  initiator: Initiator;
  keys: SealKeys;
  onRegistration(outcome: RegistrationOutcome): void;
}

/** A handler that answers with nothing sends the empty message. */
function unary(handlers: Record<string, (request: never) => unknown>): UntypedServiceImplementation {
  const adapted = Object.entries(handlers).map(([name, handle]) => [
    name,
    async ({ request }: ServerUnaryCall<never, unknown>, reply: sendUnaryData<unknown>) => {
      try {
        reply(null, (await handle(request)) ?? {});
      } catch (error) {
        log(`${name}: ${messageOf(error)}`);
        reply({ code: status[error instanceof Refusal ? error.code : "INTERNAL"], details: messageOf(error) });
      }
    },
  ]);
  return Object.fromEntries(adapted);
}

function nodeService({ nodeName, initiator, keys }: Plugin): UntypedServiceImplementation {
  const busy = new Set<string>();
  /** The kubelet asks again when a call outlasts its deadline, as calls do while the backend is away. */
  const alone =
    <Request extends { volumeId: string }>(handle: (request: Request) => Promise<unknown>) =>
    async (request: Request) => {
      const id = checkedVolumeId(request);
      if (busy.has(id)) throw new Refusal("ABORTED", `an earlier call for volume ${id} is still under way`);
      busy.add(id);
      return handle(request).finally(() => busy.delete(id));
    };
  const abilities = ["STAGE_UNSTAGE_VOLUME", "GET_VOLUME_STATS", "EXPAND_VOLUME"];
  return unary({
    NodeGetInfo: () => ({ nodeId: nodeName }),
    NodeGetCapabilities: () => ({ capabilities: abilities.map((type) => ({ rpc: { type } })) }),
    NodeStageVolume: alone((request: StageRequest) => stage(initiator, withOpenedSecrets(keys, request))),
    NodeUnstageVolume: alone((request: VolumeAt) => unstage(initiator, request)),
    NodePublishVolume: alone((request: PublishRequest) => publish(initiator, request)),
    NodeUnpublishVolume: alone(unpublish),
    NodeGetVolumeStats: async (request: VolumeAt) => ({ usage: await volumeUsage(request) }),
    NodeExpandVolume: alone(async (request: ExpandRequest) => ({ capacityBytes: await expand(initiator, request) })),
  });
}

/** Starts serving, and returns the function that stops once the calls in hand are done. */
export async function serve(plugin: Plugin): Promise<() => Promise<void>> {
  const server = new Server();
  const identity = {
    GetPluginInfo: () => ({ name: driverName, vendorVersion: "1" }),
    GetPluginCapabilities: () => ({}),
    Probe: () => ({}),
  };
  const registration = {
    GetInfo: () => ({ type: "CSIPlugin", name: driverName, endpoint: plugin.socket, supportedVersions: ["1.0.0"] }),
    NotifyRegistrationStatus: plugin.onRegistration,
  };
  server.addService(services.identity, unary(identity));
  server.addService(services.node, nodeService(plugin));
  server.addService(services.registration, unary(registration));
  await rm(plugin.socket, { force: true });
  await promisify(server.bindAsync).call(server, `unix:${plugin.socket}`, ServerCredentials.createInsecure());
  return () => promisify(server.tryShutdown).call(server);
}
