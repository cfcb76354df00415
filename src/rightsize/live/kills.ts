import type { Recommendation } from "../advise.js";
import type { OomKills, Usage } from "../usage.js";
import type { Workload } from "../workloads.js";
import type { Crash } from "./observer.js";

/** The OOM kills of a run, over all its rounds. */
export class Kills {
  readonly #all: { workload: Workload; container: string; kills: OomKills }[] = [];

  /** A container that has been killed in an earlier round was raised after it, so that raise has failed. */
  addRound(crashes: readonly Crash[]): void {
    const earlier = new Map(this.#all.map((entry) => [entry, entry.kills.raises ?? 0]));
    for (const { workload, container, allowed } of crashes) {
      const entry = this.#all.find((each) => each.workload === workload && each.container === container);
      if (!entry) this.#all.push({ workload, container, kills: { count: 1, limit: allowed, raises: 0 } });
      else entry.kills = { count: entry.kills.count + 1, limit: allowed, raises: (earlier.get(entry) ?? -1) + 1 };
    }
  }

  /** The usage with its kills. An init container has no samples, and is added for its kills alone. */
  joinedTo(usage: readonly Usage[]): Usage[] {
    const killed = this.#all.map(({ workload, container, kills }) => ({
      workload: workload.name,
      kind: workload.kind,
      namespace: workload.namespace,
      container,
      ...usage.find((each) => isSameContainer(each, { workload, container })),
      oomKills: kills,
    }));
    return [...killed, ...usage.filter((each) => !this.#all.some((entry) => isSameContainer(each, entry)))];
  }
}

/** Why another round would end as this one did, if it would. */
export function whyNotRaise(crash: Crash, recommendations: readonly Recommendation[]): string | undefined {
  const { workload, container, allowed = 0 } = crash;
  const memory = recommendations.find((each) => isSameContainer(each, crash))?.memory;
  const name = `${workload.name}/${container}`;
  if (!memory) return `${name} was OOM-killed, and --workload leaves it out`;
  if (memory.action === "skip") return `${name} was OOM-killed: ${memory.reason}`;
  // Without a limit, it was the node that ran out, and a higher request gets the pod a node with room.
  const room = crash.limited ? memory.limit?.recommended : memory.recommended;
  if ((room ?? 0) > allowed) return undefined;
  const cause = memory.notes.find((note) => note.includes("does not allow")) ?? "nothing allows it more memory";
  return `${name} was OOM-killed: ${cause}`;
}

function isSameContainer(
  named: Pick<Usage, "workload" | "kind" | "container">,
  to: Pick<Crash, "workload" | "container">,
): boolean {
  return named.workload === to.workload.name && named.kind === to.workload.kind && named.container === to.container;
}
