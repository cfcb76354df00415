import { Failure, messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import type { LoadReport } from "../../load/index.js";
import { formatDuration } from "../../time.js";
import { type Advice, advise, type Change } from "../advise.js";
import { allValues, measureFit } from "../analysis.js";
import type { Check, Outcome } from "../report/outcome.js";
import { effectiveWarmUp } from "../settings.js";
import { largest } from "../statistics.js";
import type { Usage } from "../usage.js";
import { Environment } from "./environment.js";
import { containerKey, Kills, whyNotRaise } from "./kills.js";
import type { Crash, WaitOptions, WorkloadState } from "./observer.js";
import type { RunControl, RunPlan } from "./plan.js";
import { Recording } from "./recording.js";
import { describeCrashes, runTrial, sampleStartedPods } from "./trial.js";
import { slowdown } from "./validity.js";

export interface RunResult {
  advice: Advice;
  /** The load of the last measuring run. */
  load?: LoadReport;
  outcome: Outcome;
}

/**
 * Deploys, loads, decides, resizes and verifies. `accept` gets the result, whether good or bad. Unless it is good and
 * `accept` returns, a live workload is put back as it was. A scratch namespace is always removed.
 */
export async function runRightsizing(
  client: Client,
  plan: RunPlan,
  control: RunControl,
  accept: (result: RunResult) => Promise<void>,
): Promise<void> {
  const environment = await Environment.prepare(client, plan, control);
  const result = await new SizingRun(environment, plan, control).run().catch(async (error) => {
    await environment.cleanUp({ undo: true }).catch((failure) => control.note(messageOf(failure)));
    throw error;
  });
  const failed = result.outcome.reason !== undefined;
  // What was measured is still worth having if the cluster cannot be tidied.
  const untidy = await environment.cleanUp({ undo: failed }).catch((error: unknown) => error);
  if (untidy && failed) result.outcome.result = "failed";
  await accept(result).catch(async (error) => {
    await environment.cleanUp({ undo: true });
    throw error;
  });
  if (untidy) throw untidy;
}

class SizingRun {
  readonly #kills = new Kills();
  readonly #outcome: Outcome;
  #load?: LoadReport;
  /** The memory that has been added to the pods after OOM kills. */
  #raised: Change[] = [];

  constructor(
    private readonly environment: Environment,
    private readonly plan: RunPlan,
    private readonly control: RunControl,
  ) {
    const { live, runs } = plan;
    const { namespace } = environment.observer;
    this.#outcome = {
      result: "unverified",
      namespace,
      live,
      runs,
      loadedMs: 0,
      raises: 0,
      unsettled: [],
      startUpFiles: [],
      resizes: [],
    };
  }

  async run(): Promise<RunResult> {
    const outcome = this.#outcome;
    const advice = await this.#measure();
    if (outcome.reason === undefined && advice.changes.length === 0) outcome.result = "unchanged";
    else if (outcome.reason === undefined && this.plan.verifyMs !== undefined) {
      outcome.result = "verified";
      await this.#verify(advice, this.plan.verifyMs).catch((error) => {
        if (!(error instanceof Failure)) throw error;
        outcome.reason = error.message;
      });
    }
    if (outcome.reason !== undefined) outcome.result = this.environment.resizer.hasChanged ? "rolled-back" : "failed";
    return { advice, load: this.#load, outcome };
  }

  /** Each OOM kill raises its container's memory and starts the measuring again, until `advise` gives up. */
  async #measure(): Promise<Advice> {
    const { environment, plan } = this;
    for (; ; this.#outcome.raises++) {
      const recording = new Recording(environment.scope.sized);
      const killed = await this.#round(recording);
      const ours = killed.filter(({ workload }) => environment.scope.sized.includes(workload));
      this.#kills.addRound(ours);
      const usage = this.#kills.joinedTo(recording.usage(plan.resources, environment.observer.meter.query));
      const advice = this.#advise(usage);
      if (killed.length === 0) {
        this.#outcome.unsettled = recording.unsettled(effectiveWarmUp(plan.settings));
        this.#outcome.startUpFiles = recording.startUpFiles;
        if (advice.recommendations.some(({ memory }) => memory?.analysis || memory?.oomKills)) return advice;
        this.#outcome.reason =
          "no container gave a sample under load. A kubelet measures every 15 s: lengthen the run.";
        return advice;
      }

      const [deadEnd] = killed.flatMap((crash) => whyNotRaise(crash, advice.recommendations) ?? []);
      const readOnly = plan.live && plan.verifyMs === undefined;
      if (deadEnd !== undefined) this.#outcome.reason = `${deadEnd}.`;
      if (deadEnd !== undefined || readOnly) return advice;
      this.control.note(`${describeCrashes(killed)}. Raising its memory, and measuring again.`);
      this.#raised = this.#advise(usage.filter(({ oomKills }) => oomKills).map(({ cpu: _, ...each }) => each)).changes;
    }
  }

  /** All the runs of one round. Gives the OOM kills that cut it short. */
  async #round(recording: Recording): Promise<Crash[]> {
    const { environment, plan } = this;
    const { runs, durationMs, untilSteady } = plan;
    const { signal } = this.control;
    this.#outcome.loadedMs = 0;
    for (let run = 1; run <= runs; run++) {
      const fresh = !plan.live || (run === 1 && this.#raised.length > 0);
      const early = await this.#start(run, fresh ? recording : undefined);
      if (early.length > 0) return early;

      const length = `${untilSteady ? "until steady, at most" : "for"} ${formatDuration(durationMs)}`;
      const title = `Measuring under load ${length}${runs > 1 ? `, run ${run} of ${runs}` : ""}`;
      const enough = () => untilSteady && recording.unsettled(effectiveWarmUp(plan.settings)).length === 0;
      const { crashes, load, loadedMs } = await this.control.step(title, async (detail) => {
        const before = fresh ? "starting" : "idle";
        const trial = await runTrial(environment.observer, recording, { ...plan, signal, detail, before, enough });
        if (trial.fault === undefined || trial.crashes.some(({ oom }) => oom)) return trial;
        throw new Failure(`${trial.fault}.\nNothing is sized from such a run. Check the target and the load.`);
      });
      this.#load = load;
      this.#outcome.loadedMs += loadedMs;
      if (crashes.length > 0) return crashes.filter(({ oom }) => oom);
    }
    return [];
  }

  /** Pods that are new are sampled while they start. */
  #start(run: number, recording?: Recording): Promise<Crash[]> {
    const { environment } = this;
    const meanwhile =
      recording && ((states: WorkloadState[]) => environment.observer.sample(states, recording, "starting"));
    const raising = run === 1 && this.#raised.length > 0;
    return this.control.step(raising ? "Rolling out more memory" : environment.startTitle, async (detail) => {
      const waitOptions = { ...this.#waitOptions(detail), meanwhile };
      if (raising) await environment.resizer.apply(this.#raised, waitOptions, "it was OOM-killed");
      else await environment.start(this.#raised);
      const killed = await environment.resizer.settle(waitOptions);
      if (killed.length > 0 || !recording) return killed;
      await sampleStartedPods(environment.observer, recording, this.control.signal);
      return environment.resizer.settle(waitOptions);
    });
  }

  async #verify(advice: Advice, longestMs: number): Promise<void> {
    const { environment, plan, control } = this;
    await plan.checkChanges(advice.changes);
    await control.step("Applying the new requests", async (detail) => {
      const waitOptions = this.#waitOptions(detail);
      const mustRollOut = plan.rollOut ? "--rollout asks for it" : undefined;
      this.#outcome.resizes = await environment.resizer.apply(advice.changes, waitOptions, mustRollOut);
      const fault = describeCrashes(await environment.resizer.settle(waitOptions));
      if (fault) throw new Failure(`${fault} with the new requests.`);
    });
    await control.step(`Verifying under load for ${formatDuration(longestMs)}`, async (detail) => {
      const recording = new Recording(environment.scope.sized);
      const trialPlan = { ...plan, signal: control.signal, detail, durationMs: longestMs, before: "idle" } as const;
      const { load, ...trial } = await runTrial(environment.observer, recording, trialPlan);
      const fault = trial.fault ?? (this.#load && slowdown(this.#load, load));
      this.#outcome.verification = { load, memory: checkNewRequests(advice, recording.usage(["memory"], "")) };
      if (fault) throw new Failure(`with the new requests, ${fault}.`);
    });
  }

  #advise(usage: readonly Usage[]): Advice {
    const { scope, policies } = this.environment;
    const advice = advise({ usage, objects: [...scope.objects, ...policies] }, this.plan.settings);
    const recommendations = advice.recommendations.filter(({ workload, kind }) =>
      scope.sized.some((each) => each.name === workload && each.kind === kind),
    );
    return { ...advice, recommendations };
  }

  #waitOptions(detail: WaitOptions["detail"]): WaitOptions {
    return { timeoutMs: this.plan.timeoutMs, signal: this.control.signal, detail };
  }
}

function checkNewRequests({ recommendations }: Advice, usage: readonly Usage[]): Check[] {
  return recommendations.flatMap((recommendation) => {
    const { workload, container, memory } = recommendation;
    const replicas = usage.find((each) => containerKey(each) === containerKey(recommendation))?.memory?.replicas ?? [];
    if (!memory?.recommended || replicas.length === 0) return [];
    return { workload, container, peak: largest(allValues(replicas)), ...measureFit(replicas, memory.recommended) };
  });
}
