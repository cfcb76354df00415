import { CloudError, hasTags, type Port, type PortRequest, type Tags } from "../drivers.js";
import { nextAddress } from "./addresses.js";
import { type BalancingState, newId, type Store, type StoredPort } from "./state.js";

/** The addresses that ports may have, in order, and the range that they are cut from. */
export interface Pool {
  range: string;
  addresses: string[];
}

type Users = { servers?: { name: string; portId: string }[] };

const view = ({ network, ...port }: StoredPort): Port => port;

/** The port, if it exists and nothing uses it. */
export function requireFreePort({ ports, balancers, servers = [] }: BalancingState & Users, id: string): StoredPort {
  const port = ports.find((candidate) => candidate.id === id);
  if (!port) throw new CloudError("not-found", `there is no port ${id}`);
  const user = [...servers, ...balancers].find(({ portId }) => portId === id);
  if (user) throw new CloudError("conflict", `the port ${port.name} is in use by ${user.name}`);
  return port;
}

export function listPorts({ ports }: BalancingState, tags: Tags): Port[] {
  return ports.filter((port) => hasTags(port, tags)).map(view);
}

export async function createPort(store: Store<BalancingState>, pool: Pool, request: PortRequest): Promise<Port> {
  const { state } = store;
  const { name, tags, network, groups = [] } = request;
  const taken = new Set(state.ports.map(({ address }) => address));
  const address = request.address ?? nextAddress(pool.addresses, taken, state.lastAddress[network]);
  if (!address) throw new CloudError("quota", `${pool.range} has no free address`);
  if (taken.has(address)) throw new CloudError("conflict", `the address ${address} is taken`);
  if (!pool.addresses.includes(address)) {
    throw new CloudError("invalid", `${address} is reserved, or outside ${pool.range}`);
  }
  const port = { id: newId(), name, tags, network, groups, address };
  if (!request.address) state.lastAddress[network] = address;
  state.ports.push(port);
  await store.save();
  return view(port);
}

export async function deletePort(store: Store<BalancingState>, id: string): Promise<void> {
  if (!store.state.ports.some((port) => port.id === id)) return;
  const port = requireFreePort(store.state, id);
  store.state.ports = store.state.ports.filter((other) => other !== port);
  await store.save();
}
