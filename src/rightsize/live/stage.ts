import { Failure, InputError, messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import { type Service, Services } from "../../kube/objects/kinds.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import type { Change } from "../advise.js";
import { applyChanges } from "../manifest/edit.js";
import { listRules } from "../sources/cluster.js";
import type { Workload } from "../workloads.js";
import { asWritten } from "./copy.js";
import { Meter } from "./meter.js";
import type { Operator, RunPlan } from "./plan.js";
import { Resizer, whyNotReplace } from "./resize.js";
import { type Scope, scopeOf } from "./scope.js";
import { Scratch, titleOf } from "./scratch.js";
import { portOf } from "./target.js";
import { Watch } from "./watch.js";

/** Where a run takes place: in a scratch namespace, or among the live workloads. */
export class Stage {
  readonly watch: Watch;
  readonly resizer: Resizer;

  private constructor(
    client: Client,
    private readonly plan: RunPlan,
    private readonly operator: Operator,
    readonly scope: Scope,
    readonly policies: readonly KubeObject[],
    private readonly scratch?: Scratch,
  ) {
    // A copy is of no use until all its parts are ready. Live neighbours are their owners' business.
    const watched = scratch ? scope.running : scope.sized;
    this.watch = new Watch(client, scratch?.namespace ?? scope.home, watched, new Meter(client, plan.meter));
    this.resizer = new Resizer(this.watch, scratch && ((workload) => this.#written(workload)));
  }

  /** Finds all that is wrong with the plan and can be known beforehand. Changes nothing. */
  static async prepare(client: Client, plan: RunPlan, operator: Operator): Promise<Stage> {
    const { target, live } = plan;
    const scope = scopeOf(plan);
    const { home, objects } = scope;
    if ("service" in target) {
      const services: Service[] = live
        ? await client.list(Services, { namespace: home })
        : (objects.filter(({ kind }) => kind === "Service") as Service[]);
      const service = services.find(({ metadata }) => metadata.name === target.service);
      const names = services.map(({ metadata }) => metadata.name).join(", ") || "none";
      if (!service)
        throw new InputError(
          `--service ${target.service}: the Services of ${live ? home : "the manifest"} are: ${names}.`,
        );
      portOf(service, target);
    }
    const bare = live && plan.rollOut && plan.verifyMs !== undefined && scope.sized.find(({ kind }) => kind === "Pod");
    if (bare) throw new InputError(whyNotReplace(bare, "--rollout asks for it"));
    for (const { object } of scope.running) {
      await client.discover(object).catch((error) => {
        throw error.code === 404
          ? new InputError(`${titleOf(object)}: ${error.message}. Check its apiVersion.`)
          : error;
      });
    }

    // The real namespace has its say about requests, even if the run is elsewhere.
    const policies = await listRules(client, home, operator.note);
    const scratch = live ? undefined : new Scratch(client);
    // The real namespace's default limits decide when a container is killed, so the copy has them too.
    const written = new Set(objects.map(titleOf));
    const defaults = policies.filter((policy) => policy.kind === "LimitRange" && !written.has(titleOf(policy)));
    await scratch?.prepare([...defaults, ...objects], home, plan.allowances, "url" in target ? target.url : undefined);
    for (const text of scratch?.notes ?? []) operator.note(text);

    const stage = new Stage(client, plan, operator, scope, policies, scratch);
    if (live) await stage.#findLive();
    return stage;
  }

  get startTitle(): string {
    return `${this.scratch ? "Deploying to" : "Waiting for the pods in"} ${this.watch.namespace}`;
  }

  /** Each run of a copy begins with a new one, so that runs are independent. Live pods are left running. */
  async start(raised: readonly Change[]): Promise<void> {
    const { scratch } = this;
    if (!scratch) return;
    if (scratch.exists) await scratch.remove();
    const changes = raised.map((change) => ({ ...change, object: this.#written(change) }));
    await scratch.deploy(applyChanges(scratch.objects, changes), this.operator.signal);
  }

  /** Safe to repeat. It heeds no signal, since it is what runs after one. */
  async leave({ undo }: { undo: boolean }): Promise<void> {
    const { scratch, resizer, operator, plan } = this;
    if (scratch?.exists) await operator.step(`Removing ${scratch.namespace}`, () => scratch.remove());
    if (scratch || !undo || !resizer.hasChanged) return;
    await operator
      .step("Rolling back", (detail) => resizer.restore({ timeoutMs: plan.timeoutMs, detail }))
      .catch((error) => {
        throw new Failure(
          `the rollback did not finish: ${messageOf(error)}\nThe manifest is unchanged: apply it again.`,
        );
      });
  }

  async #findLive(): Promise<void> {
    const sightings = await this.watch.look();
    const missing = sightings.find(({ object }) => !object)?.workload;
    if (missing) {
      throw new InputError(`${this.scope.home} has no ${titleOf(missing.object)}. Apply the manifest, or check -n.`);
    }
    this.watch.forgetPast(sightings);
  }

  #written({ object }: Pick<Workload, "object">): KubeObject {
    const copy = this.scratch?.objects.find((each) => titleOf(each) === titleOf(object));
    return copy ?? asWritten(object, this.scope.home);
  }
}
