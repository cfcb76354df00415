// One command upgrades the fleet, while machines die, some clusters cannot be reached, and others are changed.
import { namespacedName } from "../../dist/kube/objects/objects.js";
import { pause } from "../../dist/time.js";
import { isReady, pick } from "./fleet.js";
import { machinesIn, versions } from "./plan.js";

const dyingShare = 0.01;
const unreachableShare = 50 / 860;
const atOnce = 20;

const isUpgraded = (cluster) => cluster.status?.version === versions.to && isReady(cluster);

/** Answers with how many machines were killed, and the seconds that each change took to reach the cloud. */
export async function upgrade(fleet, sendan) {
  const all = fleet.clusters.list();
  const cutOff = all.slice(0, Math.round(all.length * unreachableShare));
  const apiServers = await Promise.all(cutOff.map((cluster) => fleet.serversOf(cluster, { role: "control-plane" })));
  const each = (fault) => Promise.all(apiServers.flat().map(({ id }) => fault(id)));
  await each(fleet.faults.isolate);

  const kills = killWhileUpgrading(fleet);
  const ended = new AbortController();
  const options = ["--to", versions.to, "--soak", "1s", "--max-at-once", String(atOnce), "--wait"];
  const command = sendan("fleet", "upgrade", ...options).finally(() => ended.abort());
  const away = new Set(cutOff.map(({ metadata }) => namespacedName(metadata)));
  const [latencies] = await Promise.all([
    // They come back once the Rollout is running out of others.
    probeUntil(fleet, away, (left) => ended.signal.aborted || left <= away.size + atOnce).finally(() =>
      each(fleet.faults.recover),
    ),
    command,
  ]);
  await Promise.all(kills);
  await fleet.untilReady();
  const behind = fleet.clusters.list().filter((cluster) => !isUpgraded(cluster));
  return { killed: kills.length, unreachable: away.size, behind: behind.length, latencies };
}

/** Each victim is a random machine of a cluster that is being upgraded. The list grows as the Rollout goes on. */
function killWhileUpgrading(fleet) {
  const kills = [];
  let begun = 0;
  const kill = async (cluster) => {
    await pause(Math.random() * 20_000);
    const victim = pick((await fleet.serversOf(cluster)).filter(({ state }) => state === "running"));
    // The roll may have deleted it meanwhile.
    await fleet.faults.kill(victim.id).catch(() => kill(cluster));
  };
  fleet.clusters.onChange((cluster, { before }) => {
    if (cluster.spec.version === before?.spec.version) return;
    begun += machinesIn(cluster);
    while (kills.length < Math.round(begun * dyingShare)) kills.push(kill(cluster));
  });
  return kills;
}

/** A change every two seconds, however long the earlier ones take. */
async function probeUntil(fleet, away, isOver) {
  const probes = [];
  for (;;) {
    await pause(2000);
    const clusters = fleet.clusters.list();
    if (isOver(clusters.filter((cluster) => !isUpgraded(cluster)).length)) return Promise.all(probes);
    // Not one that the Rollout may be just about to begin: its new machines would be taken for the probe's.
    const candidates = clusters.filter((cluster) => isUpgraded(cluster) && !away.has(namespacedName(cluster.metadata)));
    if (candidates.length > 0) probes.push(fleet.probe(pick(candidates)));
  }
}
