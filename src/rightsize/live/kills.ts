import type { Recommendation } from "../advise.js";
import type { Usage } from "../usage.js";
import type { Crash } from "./observer.js";

/** The OOM kills of a run, over all its rounds. */
export class Kills {
  /** By `containerKey`. */
  readonly #all = new Map<string, Usage>();

  /** A container that was killed in an earlier round has been raised since, so another kill means that raise failed. */
  addRound(crashes: readonly Crash[]): void {
    const earlier = new Map(this.#all);
    for (const crash of crashes) {
      const key = containerKey(names(crash));
      const count = (this.#all.get(key)?.oomKills?.count ?? 0) + 1;
      const raises = (earlier.get(key)?.oomKills?.raises ?? -1) + 1;
      this.#all.set(key, { ...names(crash), oomKills: { count, limit: crash.allowed, raises } });
    }
  }

  /** The usage with its kills. An init container has no samples, and is added for its kills alone. */
  joinedTo(usage: readonly Usage[]): Usage[] {
    const joined = new Map(this.#all);
    for (const each of usage) joined.set(containerKey(each), { ...each, ...joined.get(containerKey(each)) });
    return [...joined.values()];
  }
}

/** Why another round would end as this one did, if it would. */
export function whyNotRaise(crash: Crash, recommendations: readonly Recommendation[]): string | undefined {
  const { workload, container, allowed = 0 } = crash;
  const memory = recommendations.find((each) => containerKey(each) === containerKey(names(crash)))?.memory;
  const name = `${workload.name}/${container}`;
  if (!memory) return `${name} was OOM-killed, and --workload leaves it out`;
  if (memory.action === "skip") return `${name} was OOM-killed: ${memory.reason}`;
  // Without a limit, it was the node that ran out, and a higher request gets the pod a node with room.
  const room = crash.limited ? memory.limit?.recommended : memory.recommended;
  if ((room ?? 0) > allowed) return undefined;
  const cause = memory.notes.find((note) => note.includes("does not allow")) ?? "nothing allows it more memory";
  return `${name} was OOM-killed: ${cause}`;
}

/** A run is in one namespace, so this tells its containers apart. */
export function containerKey({ kind, workload, container }: Usage | Recommendation): string {
  return `${kind} ${workload} ${container}`;
}

function names({ workload: { name, kind, namespace }, container }: Crash): Usage {
  return { workload: name, kind, namespace, container };
}
