import { type LoadProgress, type LoadReport, runLoad } from "../../load/index.js";
import { pause } from "../../time.js";
import type { Reading } from "./meter.js";
import { type Crash, type Observer, pollMs } from "./observer.js";
import { retryDuringOutage } from "./outage.js";
import type { RunPlan } from "./plan.js";
import type { Phase, Recording } from "./recording.js";
import { openRoute } from "./target.js";
import { isSureToFail, whyInvalid } from "./validity.js";

interface TrialPlan extends RunPlan {
  /** What the pods were doing until now. */
  before: Exclude<Phase, "loaded">;
  /** Asked after each sample. True ends the trial early. */
  enough?(): boolean;
  signal: AbortSignal;
  detail(text: string): void;
}

interface Trial {
  load: LoadReport;
  loadedMs: number;
  crashes: Crash[];
  /** Why nothing may be concluded from it, if that is so. */
  fault?: string;
}

/** A kubelet reports a container's end within a few seconds of the requests that it cost. */
const reportingLagMs = 6000;
const longestBetweenReadingsMs = 30_000;
/** cAdvisor's page is megabytes long on a full node, and changes no more often than this. */
const betweenInspectionsMs = 15_000;

/** Loads the target and records the containers, until the time is up, there is enough, or something breaks. */
export async function runTrial(observer: Observer, recording: Recording, plan: TrialPlan): Promise<Trial> {
  const { durationMs, intervalMs, signal } = plan;
  await observer.sample(await observer.look(), recording, plan.before);
  const crashes = await observer.inspect(await observer.look(), recording, plan.before);
  const route = await openRoute(observer.client, observer.namespace, plan.target);

  const over = new AbortController();
  const ended = AbortSignal.any([signal, over.signal]);
  const onProgress = (progress: LoadProgress) => isSureToFail(progress, plan) && over.abort();
  const loading = runLoad({ ...plan.load, ...route.address, durationMs, repeat: true }, { signal: ended, onProgress });
  loading.catch(() => over.abort());

  const began = Date.now();
  let sampleAt = began + intervalMs;
  let inspectedAt = began;
  const observe = async () => {
    const due = Date.now() >= sampleAt;
    while (sampleAt <= Date.now()) sampleAt += intervalMs;
    const [states] = await Promise.all([observer.look(), retryDuringOutage(route.refresh)]);
    crashes.push(...observer.crashes(states));
    if (due && crashes.length === 0 && Date.now() - inspectedAt >= betweenInspectionsMs) {
      inspectedAt = Date.now();
      crashes.push(...(await observer.inspect(states, recording, "loaded")));
    }
    if (due) await observer.sample(states, recording, "loaded");
    plan.detail(`samples: ${recording.samples}`);
    if (crashes.length > 0 || (due && plan.enough?.())) over.abort();
  };

  try {
    for (let last = false; !last && !ended.aborted; ) {
      await pause(Math.max(0, Math.min(pollMs, sampleAt - Date.now(), began + durationMs - Date.now())), ended);
      signal.throwIfAborted();
      last = Date.now() >= began + durationMs;
      await observe();
    }
    const loadedMs = Math.min(durationMs, Date.now() - began);
    const load = await loading;
    const lagEnds = Date.now() + (load.success < 1 ? reportingLagMs : 0);
    while (crashes.length === 0 && Date.now() < lagEnds && !signal.aborted) {
      await pause(pollMs / 2, signal);
      crashes.push(...observer.crashes(await observer.look()));
    }
    if (crashes.length === 0) crashes.push(...(await observer.inspect(await observer.look(), recording, "loaded")));
    signal.throwIfAborted();
    const cause = load.status_codes[0] ? route.lastError() : undefined;
    return { load, loadedMs, crashes, fault: describeCrashes(crashes) ?? whyInvalid(load, plan, cause) };
  } finally {
    over.abort();
    await loading.catch(() => {});
    await route.close();
  }
}

export function describeCrashes(crashes: readonly Crash[]): string | undefined {
  const lines = crashes.map(({ workload, container, how }) => `${workload.name}/${container} ${how}`);
  return [...new Set(lines)].join(", ") || undefined;
}

/** A kubelet's last reading of a new pod may be from half-way through its start. This waits for the next. */
export async function sampleStartedPods(observer: Observer, recording: Recording, signal: AbortSignal): Promise<void> {
  const sample = async () => observer.sample(await observer.look(), recording, "starting");
  const readingKey = ({ pod, container, time }: Reading) => `${pod} ${container} ${time}`;
  const stale = new Set((await sample()).map(readingKey));
  const deadline = Date.now() + longestBetweenReadingsMs;
  for (let isFresh = false; !isFresh && Date.now() < deadline; ) {
    await pause(pollMs, signal);
    signal.throwIfAborted();
    isFresh = (await sample()).every((reading) => !stale.has(readingKey(reading)));
  }
}
