import { Failure, InputError, messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import { type Service, Services } from "../../kube/objects/kinds.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import type { Change } from "../advise.js";
import { applyChanges } from "../manifest/edit.js";
import { kindAndName } from "../manifest/fields.js";
import { listPolicies } from "../sources/cluster.js";
import type { Workload } from "../workloads.js";
import { asWritten } from "./copy.js";
import { Meter } from "./meter.js";
import { Observer } from "./observer.js";
import type { RunControl, RunPlan } from "./plan.js";
import { Resizer, whyNotReplace } from "./resize.js";
import { chooseScope, type Scope } from "./scope.js";
import { Scratch } from "./scratch.js";
import { choosePort } from "./target.js";

/** Where a run takes place: in a scratch namespace, or among the live workloads. */
export class Environment {
  readonly observer: Observer;
  readonly resizer: Resizer;

  private constructor(
    client: Client,
    private readonly plan: RunPlan,
    private readonly control: RunControl,
    readonly scope: Scope,
    readonly policies: readonly KubeObject[],
    private readonly scratch?: Scratch,
  ) {
    // A copy works only when all its workloads are ready. In a live namespace, only those being sized are watched.
    const watched = scratch ? scope.running : scope.sized;
    this.observer = new Observer(client, scratch?.namespace ?? scope.home, watched, new Meter(client, plan.meter));
    this.resizer = new Resizer(this.observer, scratch && ((workload) => this.#written(workload)));
  }

  /** Finds all that is wrong with the plan and can be known beforehand. Changes nothing. */
  static async prepare(client: Client, plan: RunPlan, control: RunControl): Promise<Environment> {
    const { target, live } = plan;
    const scope = chooseScope(plan);
    const { home, objects } = scope;
    if ("service" in target) {
      const services: Service[] = live
        ? await client.list(Services, { namespace: home })
        : (objects.filter(({ kind }) => kind === "Service") as Service[]);
      const service = services.find(({ metadata }) => metadata.name === target.service);
      const names = services.map(({ metadata }) => metadata.name).join(", ") || "none";
      const where = live ? home : "the manifest";
      if (!service) throw new InputError(`--service ${target.service}: the Services of ${where} are: ${names}.`);
      choosePort(service, target);
    }
    const bare = live && plan.rollOut && plan.verifyMs !== undefined && scope.sized.find(({ kind }) => kind === "Pod");
    if (bare) throw new InputError(whyNotReplace(bare, "--rollout asks for it"));
    for (const { object } of scope.running) {
      await client.discover(object).catch((error) => {
        throw error.code === 404
          ? new InputError(`${kindAndName(object)}: ${error.message}. Check its apiVersion.`)
          : error;
      });
    }

    // The advice must pass the real namespace's limits, quotas and autoscalers, even if a copy is measured.
    const policies = await listPolicies(client, home, control.note);
    const scratch = live ? undefined : new Scratch(client);
    // The real namespace's default limits decide when a container is killed, so the copy has them too.
    const written = new Set(objects.map(kindAndName));
    const defaults = policies.filter((policy) => policy.kind === "LimitRange" && !written.has(kindAndName(policy)));
    await scratch?.prepare([...defaults, ...objects], home, plan.allowances, "url" in target ? target.url : undefined);
    for (const text of scratch?.notes ?? []) control.note(text);

    const environment = new Environment(client, plan, control, scope, policies, scratch);
    if (live) await environment.#findLive();
    return environment;
  }

  get startTitle(): string {
    return `${this.scratch ? "Deploying to" : "Waiting for the pods in"} ${this.observer.namespace}`;
  }

  /** Each run of a copy begins with a new one, so that runs are independent. Live pods are left running. */
  async start(raised: readonly Change[]): Promise<void> {
    const { scratch } = this;
    if (!scratch) return;
    if (scratch.mayExist) await scratch.remove();
    const changes = raised.map((change) => ({ ...change, object: this.#written(change) }));
    await scratch.deploy(applyChanges(scratch.objects, changes), this.control.signal);
  }

  /** Safe to repeat. It cannot be aborted, because it is what runs after Ctrl-C. */
  async cleanUp({ undo }: { undo: boolean }): Promise<void> {
    const { scratch, resizer, control, plan } = this;
    if (scratch?.mayExist) await control.step(`Removing ${scratch.namespace}`, () => scratch.remove());
    if (scratch || !undo || !resizer.hasChanged) return;
    await control
      .step("Rolling back", (detail) => resizer.restore({ timeoutMs: plan.timeoutMs, detail }))
      .catch((error) => {
        throw new Failure(
          `the rollback did not finish: ${messageOf(error)}\nThe manifest is unchanged. Kubernetes goes on with what it has been asked: check with kubectl get pods -n ${this.scope.home}`,
        );
      });
  }

  async #findLive(): Promise<void> {
    const states = await this.observer.look();
    const missing = states.find(({ object }) => !object)?.workload;
    if (missing) {
      throw new InputError(
        `${this.scope.home} has no ${kindAndName(missing.object)}. Apply the manifest, or check -n.`,
      );
    }
    this.observer.forgetPast(states);
  }

  #written({ object }: Pick<Workload, "object">): KubeObject {
    const copy = this.scratch?.objects.find((each) => kindAndName(each) === kindAndName(object));
    return copy ?? asWritten(object, this.scope.home);
  }
}
