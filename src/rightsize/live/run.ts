import { Failure, messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import type { LoadReport } from "../../load/index.js";
import { formatDuration } from "../../time.js";
import { type Advice, advise, type Change } from "../advise.js";
import { fitOf, valuesOf } from "../analysis.js";
import type { Check, Outcome } from "../report/outcome.js";
import { warmUpOf } from "../settings.js";
import { largest } from "../statistics.js";
import type { Usage } from "../usage.js";
import { Kills, whyNotRaise } from "./kills.js";
import type { Operator, RunPlan } from "./plan.js";
import { Recording } from "./recording.js";
import { Stage } from "./stage.js";
import { obituary, runTrial, sampleStartedPods } from "./trial.js";
import { slowdown } from "./validity.js";
import type { Casualty, Patience, Sighting } from "./watch.js";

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
  operator: Operator,
  accept: (result: RunResult) => Promise<void>,
): Promise<void> {
  const stage = await Stage.prepare(client, plan, operator);
  const result = await new Experiment(stage, plan, operator).conduct().catch(async (error) => {
    await stage.leave({ undo: true }).catch((failure) => operator.note(messageOf(failure)));
    throw error;
  });
  const failed = result.outcome.reason !== undefined;
  // What was measured is still worth having if the cluster cannot be tidied.
  const untidy = await stage.leave({ undo: failed }).catch((error: unknown) => error);
  if (untidy && failed) result.outcome.result = "failed";
  await accept(result).catch(async (error) => {
    await stage.leave({ undo: true });
    throw error;
  });
  if (untidy) throw untidy;
}

class Experiment {
  readonly #kills = new Kills();
  readonly #outcome: Outcome;
  #load?: LoadReport;
  /** The raises that the pods have at the moment. */
  #raised: Change[] = [];

  constructor(
    private readonly stage: Stage,
    private readonly plan: RunPlan,
    private readonly operator: Operator,
  ) {
    const { live, runs } = plan;
    const { namespace } = stage.watch;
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

  async conduct(): Promise<RunResult> {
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
    if (outcome.reason !== undefined) outcome.result = this.stage.resizer.hasChanged ? "rolled-back" : "failed";
    return { advice, load: this.#load, outcome };
  }

  /** R7. Each OOM kill raises its container's memory and starts the measuring again, until `advise` gives up. */
  async #measure(): Promise<Advice> {
    const { stage, plan } = this;
    for (; ; this.#outcome.raises++) {
      const recording = new Recording(stage.scope.sized);
      const killed = await this.#round(recording);
      const ours = killed.filter(({ workload }) => stage.scope.sized.includes(workload));
      this.#kills.addRound(ours);
      const usage = this.#kills.joinedTo(recording.usage(plan.resources, stage.watch.meter.query));
      const advice = this.#advise(usage);
      if (killed.length === 0) {
        this.#outcome.unsettled = recording.unsettled(warmUpOf(plan.settings));
        this.#outcome.startUpFiles = recording.startUpFiles;
        if (advice.recommendations.some(({ memory }) => memory?.analysis || memory?.oomKills)) return advice;
        this.#outcome.reason =
          "no container gave a sample under load. A kubelet measures every 15 s: lengthen the run.";
        return advice;
      }

      const [deadEnd] = killed.flatMap((casualty) => whyNotRaise(casualty, advice.recommendations) ?? []);
      const readOnly = plan.live && plan.verifyMs === undefined;
      if (deadEnd !== undefined) this.#outcome.reason = `${deadEnd}.`;
      if (deadEnd !== undefined || readOnly) return advice;
      this.operator.note(`${obituary(killed)}. Raising its memory, and measuring again.`);
      this.#raised = this.#advise(usage.filter(({ oomKills }) => oomKills).map(({ cpu: _, ...each }) => each)).changes;
    }
  }

  /** All the runs of one round. Gives the OOM kills that cut it short. */
  async #round(recording: Recording): Promise<Casualty[]> {
    const { stage, plan } = this;
    const { runs, durationMs, untilSteady } = plan;
    this.#outcome.loadedMs = 0;
    for (let run = 1; run <= runs; run++) {
      const fresh = !plan.live || (run === 1 && this.#raised.length > 0);
      const early = await this.#start(run, fresh ? recording : undefined);
      if (early.length > 0) return early;

      const length = `${untilSteady ? "until steady, at most" : "for"} ${formatDuration(durationMs)}`;
      const title = `Measuring under load ${length}${runs > 1 ? `, run ${run} of ${runs}` : ""}`;
      const enough = () => untilSteady && recording.unsettled(warmUpOf(plan.settings)).length === 0;
      const { casualties, load, loadedMs } = await this.operator.step(title, async (detail) => {
        const before = fresh ? "starting" : "idle";
        const trial = await runTrial(stage.watch, recording, { ...plan, ...this.operator, detail, before, enough });
        if (trial.fault === undefined || trial.casualties.some(({ oom }) => oom)) return trial;
        throw new Failure(`${trial.fault}.\nNothing is sized from such a run. Check the target and the load.`);
      });
      this.#load = load;
      this.#outcome.loadedMs += loadedMs;
      if (casualties.length > 0) return casualties.filter(({ oom }) => oom);
    }
    return [];
  }

  /** R4. Pods that are new are sampled while they start. */
  #start(run: number, recording?: Recording): Promise<Casualty[]> {
    const { stage } = this;
    const meanwhile = recording && ((sightings: Sighting[]) => stage.watch.sample(sightings, recording, "starting"));
    const raising = run === 1 && this.#raised.length > 0;
    return this.operator.step(raising ? "Rolling out more memory" : stage.startTitle, async (detail) => {
      const patience = { ...this.#patience(detail), meanwhile };
      if (raising) await stage.resizer.apply(this.#raised, patience, "it was OOM-killed");
      else await stage.start(this.#raised);
      const killed = await stage.resizer.settle(patience);
      if (killed.length > 0 || !recording) return killed;
      await sampleStartedPods(stage.watch, recording, this.operator.signal);
      return stage.resizer.settle(patience);
    });
  }

  async #verify(advice: Advice, longestMs: number): Promise<void> {
    const { stage, plan, operator } = this;
    await plan.checkChanges?.(advice.changes);
    await operator.step("Applying the new requests", async (detail) => {
      const patience = this.#patience(detail);
      const mustRollOut = plan.rollOut ? "--rollout asks for it" : undefined;
      this.#outcome.resizes = await stage.resizer.apply(advice.changes, patience, mustRollOut);
      const fault = obituary(await stage.resizer.settle(patience));
      if (fault) throw new Failure(`${fault} with the new requests.`);
    });
    await operator.step(`Verifying under load for ${formatDuration(longestMs)}`, async (detail) => {
      const recording = new Recording(stage.scope.sized);
      const trial = { ...plan, ...operator, detail, durationMs: longestMs, before: "idle" } as const;
      const { load, fault = this.#load && slowdown(this.#load, load) } = await runTrial(stage.watch, recording, trial);
      this.#outcome.verification = { load, memory: checksOf(advice, recording.usage(["memory"], "")) };
      if (fault) throw new Failure(`with the new requests, ${fault}.`);
    });
  }

  #advise(usage: readonly Usage[]): Advice {
    const { scope, policies } = this.stage;
    const advice = advise({ usage, objects: [...scope.objects, ...policies] }, this.plan.settings);
    const recommendations = advice.recommendations.filter(({ workload, kind }) =>
      scope.sized.some((each) => each.name === workload && each.kind === kind),
    );
    return { ...advice, recommendations };
  }

  #patience(detail: Patience["detail"]): Patience {
    return { timeoutMs: this.plan.timeoutMs, signal: this.operator.signal, detail };
  }
}

function checksOf({ recommendations }: Advice, usage: readonly Usage[]): Check[] {
  return recommendations.flatMap(({ workload, kind, container, memory }) => {
    const same = (each: Usage) => each.workload === workload && each.kind === kind && each.container === container;
    const replicas = usage.find(same)?.memory?.replicas ?? [];
    if (!memory?.recommended || replicas.length === 0) return [];
    return { workload, container, peak: largest(valuesOf(replicas)), ...fitOf(replicas, memory.recommended) };
  });
}
