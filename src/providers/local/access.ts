// Ways into a cloud from the host, for programs other than its daemon.
import { join } from "node:path";
import { Failure } from "../../errors.js";
import { listFolder } from "../../host/files.js";
import { addressPlan } from "./addresses.js";
import { cloudLayout } from "./layout.js";
import { findInit, runc } from "./runc.js";
import { readState, type State } from "./state.js";

function requireState(folder: string): State {
  const state = readState(folder);
  if (!state) throw new Failure(`the local cloud in ${folder} has never run. Run: sendan up`);
  return state;
}

/** The address of the cloud's DNS server, on port 53, for the host and for machines. */
export function dnsAddress(folder: string): string {
  return addressPlan(requireState(folder).octet).services;
}

/** The ID of process 1 of each machine that runs. */
export function machinePids(folder: string): number[] {
  const layout = cloudLayout(folder);
  return listFolder(join(layout.run, "machines")).flatMap((id) => findInit(layout, id)?.pid ?? []);
}

/** The command that runs `argv` as root inside a machine, and exits with its status. */
export function consoleCommand(
  folder: string,
  serverId: string,
  argv: readonly string[],
  { tty = false }: { tty?: boolean } = {},
): [string, ...string[]] {
  const layout = cloudLayout(folder);
  const server = requireState(folder).servers.find(({ id }) => id === serverId);
  if (!server) throw new Failure(`the local cloud has no server ${serverId}. List machines with: sendan get machines`);
  if (!findInit(layout, serverId)) throw new Failure(`${server.name} is not running, so it has no console.`);
  const terminal = tty ? ["--tty", "--env", `TERM=${process.env.TERM ?? "xterm"}`] : [];
  return [...runc(layout, "exec", ...terminal, serverId, ...argv)];
}
