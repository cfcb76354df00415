import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { Failure, messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import { WorkQueue } from "../../kube/controller/queue.js";
import { Nodes } from "../../kube/objects/kinds.js";
import { shortList } from "../../words.js";
import { changeLogger, follow, log, serveHealth, untilStopped } from "../runtime.js";
import { readCniFile, writeCniFile } from "./cni-file.js";
import { peerProber } from "./joining.js";
import { forwardForPods, loadRuleset, readTables, runCommands } from "./kernel.js";
import { type Member, membership, overlayMember } from "./members.js";
import { cniConfig, type Overlay, overheadBytes, plan } from "./plan.js";
import { resolveIsolation } from "./policy.js";
import { ruleset } from "./ruleset.js";
import { PolicySources } from "./sources.js";

export interface OverlaySettings {
  nodeName: string;
  podRange: string;
  metadataAddress: string;
  withoutProxyHeader?: boolean;
  cniFolder: string;
  /** A folder of the node that a reboot empties, mounted at its own path. */
  runFolder: string;
  attachmentsFolder: string;
  sysctlFolder: string;
  healthPort: number;
}

const repairEveryMs = 30_000;
const soonMs = 50;

/** Keeps this node in the overlay, and its pods filtered. It undoes nothing when it stops, so a restart drops no packet. */
export async function runOverlay(client: Client, settings: OverlaySettings, stop: AbortSignal): Promise<void> {
  const { nodeName, podRange, metadataAddress, cniFolder, runFolder } = settings;
  const probePeers = peerProber();
  const logState = changeLogger();
  const problems: Record<string, string | undefined> = { routes: "waiting for the list of nodes" };
  const problem = (): string | undefined => problems.filter ?? problems.routes;
  let loaded: { rules: string; at: number } | undefined;

  function report(job: string, why?: string): void {
    problems[job] = why;
    logState(problem() ?? "the node is in the overlay");
  }

  async function keepRoutes(): Promise<number> {
    const { self, peers } = membership(nodes.list(), nodeName, podRange);
    if (!self) {
      report("routes", `waiting for the Node ${nodeName} to have an address and a part of ${podRange}`);
      return repairEveryMs;
    }
    const overlay = await configure(self, peers, settings);
    const installed = readCniFile(cniFolder);
    const awaited = installed ? [] : (await probePeers(self, peers)).map(({ name }) => name);
    if (awaited.length > 0) {
      report("routes", `waiting for an answer over the overlay from ${shortList(awaited, 20)}`);
      return 0;
    }
    // No pod may start before the filter is in place. Its first load queues this job again.
    if (!loaded) return repairEveryMs;
    if (installed !== cniConfig(overlay)) await writeCniFile(cniFolder, runFolder, cniConfig(overlay));
    report("routes");
    return repairEveryMs;
  }

  async function keepFilter(): Promise<number> {
    const { self, peers } = membership(nodes.list(), nodeName, podRange);
    if (!self) return repairEveryMs;
    const world = sources.world(self, peers);
    if (!world) return soonMs;
    const [ingress, egress] = [resolveIsolation(world, "ingress"), resolveIsolation(world, "egress")];
    const rules = ruleset({
      self,
      peers,
      podRange,
      metadataAddress,
      withoutProxyHeader: settings.withoutProxyHeader,
      ingress,
      egress,
    });
    if (rules !== loaded?.rules || performance.now() - loaded.at >= repairEveryMs) {
      await loadRuleset(join(runFolder, "sendan.nft"), rules);
      if (!loaded) queue.add("routes");
      loaded = { rules, at: performance.now() };
    }
    if (problems.filter) report("filter");
    return loaded.at + repairEveryMs - performance.now() + soonMs;
  }

  const queue = new WorkQueue((job) => (job === "routes" ? keepRoutes() : keepFilter()), {
    longestRetryMs: 5000,
    onError: (job, error) => report(job, messageOf(error)),
  });
  const sources = new PolicySources(client, settings.attachmentsFolder, stop, () => queue.add("filter"));
  const nodes = follow(client, Nodes, stop).onChange((node, { before, gone }) => {
    const same = before && !gone && isDeepStrictEqual(overlayMember(before, podRange), overlayMember(node, podRange));
    if (!same) for (const job of ["filter", "routes"]) queue.add(job);
  });
  const health = await serveHealth({ host: "127.0.0.1", port: settings.healthPort }, problem);
  await untilStopped(stop);
  health.close();
  await queue.stop();
}

async function configure(self: Member, peers: Member[], settings: OverlaySettings): Promise<Overlay> {
  const tables = await readTables();
  const uplink = tables.links.find((link) => link.addr_info.some(({ local }) => local === self.address));
  if (!uplink) throw new Failure(`no interface has the Node's address ${self.address}. Check kubelet's --node-ip.`);
  const overlay = { self, peers, podRange: settings.podRange, mtu: uplink.mtu - overheadBytes };
  const commands = plan(overlay, tables);
  for (const command of [...commands.ip, ...commands.bridge]) log(command);
  forwardForPods(settings.sysctlFolder);
  await runCommands(commands);
  return overlay;
}
