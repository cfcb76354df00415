import { getOrInsert } from "../../group-by.js";
import { analyse, type WarmUp } from "../analysis.js";
import type { Outcome } from "../report/outcome.js";
import { headroom } from "../safe.js";
import { largest, smallest, sum } from "../statistics.js";
import { MiB, type Resource, type Series, type Usage } from "../usage.js";
import type { Workload } from "../workloads.js";
import type { Details } from "./cadvisor.js";
import { millicoresBetween, type Reading } from "./meter.js";

/** When a reading was taken. One of an `idle` pod is no sample: it only shows which later readings are new. */
export type Phase = "starting" | "idle" | "loaded";

interface Replica extends Record<Resource, Series> {
  last?: { reading: Reading; phase: Phase };
  /** What is left in its working set of the files that it read while it started. */
  startUpFiles: number;
  /** How much of that its last sample leaves out. */
  leftOut: number;
}

interface Track {
  workload: Workload;
  container: string;
  replicas: Map<string | undefined, Replica>;
}

const longestKubeletPeriodSeconds = 15;
const metrics = { memory: "working set", cpu: "CPU rate" };

/** At most this much of the files cached during start-up is left out. More may be data that the load reads too. */
const mostStartUpFiles = 16 * MiB;

/** The samples of the workloads' long-running containers: a series for each pod. */
export class Recording {
  readonly #tracks: Track[];

  constructor(workloads: readonly Workload[]) {
    this.#tracks = workloads.flatMap((workload) =>
      workload.containers
        .filter(({ longRunning }) => longRunning)
        .map(({ name }) => ({ workload, container: name, replicas: new Map() })),
    );
  }

  /** A kubelet measures every 10 to 15 s, and repeats itself in between. Repeats are dropped. */
  add(workload: Workload, podUid: string | undefined, reading: Reading, phase: Phase): void {
    const replica = this.#replica(workload, podUid, reading.container);
    if (!replica) return;
    const { last } = replica;
    if (last && reading.time <= last.reading.time) return;
    replica.last = { reading, phase };
    // What a new container used before its first reading is in no rate, and may be the hardest part of its start.
    if (!last && phase === "starting")
      replica.cpu.peak = (1000 * (reading.cpuSeconds ?? 0)) / longestKubeletPeriodSeconds;
    // The kubelet evicts by the whole working set, so the default strategy's headroom must still cover what is left out.
    replica.leftOut = phase === "loaded" ? Math.min(replica.startUpFiles, reading.memory * (1 - 1 / headroom)) : 0;
    append(replica.memory, reading.time, reading.memory - replica.leftOut, phase);
    // A rate covers the time since the reading before, so it is of the load only if that reading was too.
    const cpuPhase = phase === "loaded" ? (last?.phase ?? "idle") : phase;
    append(replica.cpu, reading.time, millicoresBetween(last?.reading, reading), cpuPhase);
  }

  /**
   * A file's pages are charged to the container that reads them from the disk, and to none that finds them cached. So
   * what a copy is charged for its image depends on what its node has run lately, and says nothing of the next pod.
   */
  addDetails(workload: Workload, podUid: string | undefined, { container, cachedFiles }: Details, phase: Phase): void {
    const replica = this.#replica(workload, podUid, container);
    if (!replica) return;
    replica.startUpFiles = Math.min(cachedFiles, phase === "starting" ? mostStartUpFiles : replica.startUpFiles);
  }

  /** What the last samples leave out, for the containers in which that is anything. */
  get startUpFiles(): Outcome["startUpFiles"] {
    return this.#tracks.flatMap(({ workload, container, replicas }) => {
      const bytes = largest([0, ...[...replicas.values()].map(({ leftOut }) => Math.round(leftOut))]);
      return bytes > 0 ? { workload: workload.name, container, bytes } : [];
    });
  }

  /** How many samples under load the container with the fewest has. */
  get samples(): number {
    const underLoad = ({ values, beforeLoad = 0 }: Series) => values.length - beforeLoad;
    return smallest(this.#tracks.map((track) => sum(replicaSeries(track, "memory").map(underLoad))));
  }

  /** The containers whose typical memory more samples could still move. CPU is too noisy to wait for. */
  unsettled(warmUp: WarmUp): string[] {
    return this.#tracks
      .filter((track) => !analyse(replicaSeries(track, "memory"), warmUp)?.settled)
      .map(({ workload, container }) => `${workload.name}/${container}`);
  }

  usage(resources: readonly Resource[], query: string): Usage[] {
    return this.#tracks.map((track) => {
      const { name, kind, namespace } = track.workload;
      const usage: Usage = { workload: name, kind, namespace, container: track.container };
      for (const resource of resources) {
        const replicas = replicaSeries(track, resource);
        const missedStart = !replicas.some(({ beforeLoad }) => beforeLoad);
        usage[resource] = { metric: metrics[resource], replicas, query, missedStart };
      }
      return usage;
    });
  }

  #replica(workload: Workload, podUid: string | undefined, container: string): Replica | undefined {
    const { replicas } = this.#tracks.find((each) => each.workload === workload && each.container === container) ?? {};
    const fresh = () => ({ memory: emptySeries(), cpu: emptySeries(), startUpFiles: 0, leftOut: 0 });
    return replicas && getOrInsert(replicas, podUid, fresh);
  }
}

function emptySeries(): Series {
  return { times: [], values: [] };
}

function append(series: Series, time: number, value: number | undefined, phase: Phase): void {
  if (value === undefined || phase === "idle") return;
  if (phase === "starting") {
    if (series.values.length > (series.beforeLoad ?? 0)) return;
    series.beforeLoad = series.values.length + 1;
  }
  series.times.push(time);
  series.values.push(value);
}

function replicaSeries({ replicas }: Track, resource: Resource): Series[] {
  return [...replicas.values()].map((replica) => replica[resource]).filter(({ values }) => values.length > 0);
}
