// What an administrator can do to the embedded clouds directly, past the manager.
import { Failure } from "../../errors.js";
import { consoleCommand, dnsAddress, machinePids } from "../../providers/local/access.js";
import { readEndpoint } from "../../providers/remote/endpoint.js";
import { connectFaults, type Faults } from "../../providers/remote/faults.js";
import { homeAt } from "./home.js";

/** The command that runs `argv` as root inside a machine of the local cloud. */
export function machineConsoleCommand(
  serverId: string,
  argv: readonly string[],
  options: { tty?: boolean } = {},
): [string, ...string[]] {
  return consoleCommand(homeAt().cloud, serverId, argv, options);
}

export async function injectFault(providerType: string, serverId: string, fault: keyof Faults): Promise<void> {
  const home = homeAt();
  const folder = { local: home.cloud, sim: home.sim }[providerType];
  if (!folder) throw new Failure(`faults can be injected on local and sim machines, not on ${providerType}.`);
  const endpoint = readEndpoint(folder);
  if (!endpoint) throw new Failure(`the ${providerType} cloud in ${folder} has never run. Run: sendan up`);
  await connectFaults(endpoint)
    [fault](serverId)
    .catch((error) => {
      throw new Failure(`cannot ${fault} the server ${serverId}: ${error.message}`, { cause: error });
    });
}

/** The DNS server that knows the host names of the local cloud's clusters. */
export function localDnsAddress(): string {
  return dnsAddress(homeAt().cloud);
}

/** For a wait on something in a local cluster, which goes on while the machines work. */
export function localMachinePids(): number[] {
  return machinePids(homeAt().cloud);
}
