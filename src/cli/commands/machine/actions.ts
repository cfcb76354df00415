import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { Clusters } from "../../../api/cluster.js";
import { type Machine, Machines } from "../../../api/machine.js";
import { Providers } from "../../../api/provider.js";
import { existing, type ManagerOptions, typedName, withManager } from "../../../client/session.js";
import { Failure, messageOf } from "../../../errors.js";
import { injectFault, machineConsoleCommand } from "../../../manager/embedded/console.js";
import type { Faults } from "../../../providers/remote/faults.js";
import type { WaitOptions } from "../../options.js";
import { note } from "../../output.js";
import { untilGone, untilServing } from "../../wait.js";

/** Where a machine runs, for going to its cloud directly. */
function findServer(name: string, options: ManagerOptions): Promise<{ id: string; providerType: string }> {
  return withManager(options, async (session) => {
    const machine = await existing(session, Machines, name);
    const id = machine.status?.serverId;
    if (!id) throw new Failure(`${name} has no server yet. ${seeCluster(machine)}`);
    const cluster = await existing(session, Clusters, machine.spec.cluster);
    return { id, providerType: (await existing(session, Providers, cluster.spec.provider)).spec.type };
  });
}

function seeCluster({ metadata, spec }: Machine): string {
  return `See: sendan describe ${typedName({ metadata: { ...metadata, name: spec.cluster } })}`;
}

export async function exec(name: string, argv: string[], options: ManagerOptions): Promise<void> {
  const { id, providerType } = await findServer(name, options);
  if (providerType !== "local")
    throw new Failure(`${name} is a ${providerType} machine. Only local ones have a console.`);
  const tty = process.stdin.isTTY === true && process.stdout.isTTY === true;
  const [program, ...args] = machineConsoleCommand(id, argv.length > 0 ? argv : ["bash", "--login"], { tty });
  const child = spawn(program, args, { stdio: "inherit" });
  process.on("SIGTERM", () => child.kill());
  await once(child, "exit").catch((error) => {
    throw new Failure(`cannot run ${program}: ${messageOf(error)}\nCheck this host with: sendan doctor`);
  });
  process.exitCode = child.signalCode ? 128 + constants.signals[child.signalCode] : (child.exitCode ?? 1);
}

export async function drill(name: string, fault: keyof Faults, options: ManagerOptions): Promise<void> {
  const { id, providerType } = await findServer(name, options);
  await injectFault(providerType, id, fault);
  const done = { kill: "killed", freeze: "frozen", isolate: "isolated", recover: "recovered" };
  console.log(`machine/${name} ${done[fault]}`);
}

export function replace(name: string, options: WaitOptions): Promise<void> {
  return withManager(options, async (session) => {
    const { client } = session;
    const machine = await existing(session, Machines, name);
    await client.delete(Machines, machine.metadata);
    console.log(`machine/${name} is being replaced`);
    if (!options.wait) return note(seeCluster(machine));
    const deadline = Date.now() + options.timeout;
    await untilGone(client, Machines, machine, options.timeout);
    await untilServing(client, await existing(session, Clusters, machine.spec.cluster), deadline - Date.now());
  });
}
