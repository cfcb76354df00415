import { Failure } from "../../errors.js";
import { type Client, pathOf } from "../../kube/client/client.js";
import { ignore } from "../../kube/client/transport.js";
import { statusesOf } from "../../kube/objects/containers.js";
import { Events, type Pod, Pods } from "../../kube/objects/kinds.js";
import { isDeleting, type KubeObject, type Labels } from "../../kube/objects/objects.js";
import { formatDuration, pause } from "../../time.js";
import { valueAt } from "../manifest/fields.js";
import { findWorkloads, type Workload } from "../workloads.js";
import type { Meter, Reading } from "./meter.js";
import { retryDuringOutage } from "./outage.js";
import {
  belongsTo,
  hasUnexplainedKill,
  isActive,
  isReady,
  type NotReady,
  processKill,
  type Termination,
  terminationsIn,
  whyNotReady,
} from "./pods.js";
import type { Phase, Recording } from "./recording.js";

/** One of the manifest's workloads, as the cluster has it. */
export interface WorkloadState {
  workload: Workload;
  object?: KubeObject;
  pods: Pod[];
  /** Pods that had a SIGKILL and no failed probe, so that the kill is taken for an OOM kill. */
  passedProbes?: Pod[];
}

export type Crash = Termination & { workload: Workload };

export interface WaitOptions {
  timeoutMs: number;
  signal?: AbortSignal;
  detail(text: string): void;
  /** A pod that no node takes ends the wait, as one that cannot start does. */
  needsRoomNow?: boolean;
  /** Called with each look at the pods. */
  meanwhile?(states: WorkloadState[]): Promise<unknown>;
}

export const pollMs = 2000;
/** Long enough for a second try at a pull, or for an operator to make a Secret. */
const stuckForMs = 20_000;

/** Looks at the workloads' pods in one namespace, and reports each container's termination once. */
export class Observer {
  /** Pods that a rollout is replacing. Their troubles are those of the old requests. */
  readonly outgoing = new Set<string | undefined>();
  readonly #reported = new Set<string>();
  readonly #oomKills = new Map<string, number>();

  constructor(
    readonly client: Client,
    readonly namespace: string,
    readonly workloads: readonly Workload[],
    readonly meter: Meter,
  ) {}

  look(): Promise<WorkloadState[]> {
    return Promise.all(this.workloads.map((workload) => this.lookAt(workload)));
  }

  lookAt(workload: Workload): Promise<WorkloadState> {
    return retryDuringOutage(async () => {
      const state = await this.#read(workload);
      return { ...state, passedProbes: await this.#passedProbes(state.pods.filter(hasUnexplainedKill)) };
    });
  }

  /** A kubelet writes an Event before it kills a container for a failed probe. */
  async #passedProbes(pods: Pod[]): Promise<Pod[]> {
    if (pods.length === 0) return [];
    const { client, namespace } = this;
    const events = await client.list(Events, { namespace, fields: "reason=Killing" }).catch(ignore(403));
    const failed = events?.filter(({ message = "" }) => /failed \w+ probe/.test(message));
    return failed ? pods.filter((pod) => !failed.some((event) => event.involvedObject.uid === pod.metadata.uid)) : [];
  }

  async #read(workload: Workload): Promise<WorkloadState> {
    const { client, namespace } = this;
    const object = await client.get(await client.discover(workload.object), { namespace, name: workload.name });
    if (!object) return { workload, pods: [] };
    if (workload.kind === "Pod") return { workload, object, pods: [object as Pod] };
    const labels = valueAt(object, ["spec", "selector", "matchLabels"]) as Labels | undefined;
    const pods = await client.list(Pods, { namespace, labels });
    return { workload, object, pods: pods.filter((pod) => belongsTo(pod, workload)) };
  }

  /** The terminations that no earlier call has given. */
  crashes(states: readonly WorkloadState[]): Crash[] {
    return this.#terminations(states).filter(({ id }) => !this.#reported.has(id) && this.#reported.add(id));
  }

  /** Ignores the terminations from before the run, from which a live workload has already recovered. */
  forgetPast(states: readonly WorkloadState[]): void {
    for (const { id, past } of this.#terminations(states)) if (past) this.#reported.add(id);
  }

  /** Gives the readings, repeats included. */
  async sample(states: readonly WorkloadState[], recording: Recording, phase: Phase): Promise<Reading[]> {
    const read = (nodes: string[]) => retryDuringOutage(() => this.meter.read(nodes, this.namespace));
    const found = await this.#withOwners(states, read);
    for (const { workload, pod, item } of found) recording.add(workload, pod.metadata.uid, item, phase);
    return found.map(({ item }) => item);
  }

  /** Records cAdvisor's details, and gives the OOM kills that only it has seen. Kills before the load are ignored. */
  async inspect(states: readonly WorkloadState[], recording: Recording, phase: Phase): Promise<Crash[]> {
    const found = await this.#withOwners(states, (nodes) => this.meter.details(nodes));
    return found.flatMap(({ workload, pod, item }) => {
      recording.addDetails(workload, pod.metadata.uid, item, phase);
      const death = processKill(pod, item.container);
      const known = this.#oomKills.get(death.id) ?? (phase === "idle" ? item.oomKills : 0);
      this.#oomKills.set(death.id, Math.max(known, item.oomKills));
      return item.oomKills > known ? { ...death, workload } : [];
    });
  }

  /** Asks the running pods' nodes, and keeps what is about those pods. */
  async #withOwners<T extends Pick<Reading, "namespace" | "pod">>(
    states: readonly WorkloadState[],
    ask: (nodes: string[]) => Promise<T[]>,
  ): Promise<{ workload: Workload; pod: Pod; item: T }[]> {
    const running = states.flatMap(({ workload, pods }) =>
      pods.filter((pod) => isActive(pod) && !this.#isOutgoing(pod)).map((pod) => ({ workload, pod })),
    );
    const byName = new Map(running.map((each) => [each.pod.metadata.name, each]));
    const items = await ask([...new Set(running.flatMap(({ pod }) => pod.spec?.nodeName ?? []))]);
    return items.flatMap((item) => {
      const owner = item.namespace === this.namespace && byName.get(item.pod);
      return owner ? { ...owner, item } : [];
    });
  }

  /** Waits until every replica is ready, or one is OOM-killed. Gives the kills. */
  async untilReady({ timeoutMs, signal, detail, meanwhile, needsRoomNow }: WaitOptions): Promise<Crash[]> {
    const began = Date.now();
    let movingAt = began;
    for (;;) {
      signal?.throwIfAborted();
      const states = await this.look();
      await meanwhile?.(states);
      const kills = this.crashes(states).filter(({ oom }) => oom);
      const blockers = states.flatMap((state) => findBlocker(state, (pod) => this.#isOutgoing(pod)) ?? []);
      const worst = blockers.find(({ stuck }) => stuck) ?? blockers[0];
      if (kills.length > 0 || !worst) return kills;

      detail(`${worst.name}: ${worst.cause}`);
      // A pod that is ending will free some room.
      const isFull = needsRoomNow && worst.unscheduled && !states.some(({ pods }) => pods.some(isDeleting));
      if (!worst.stuck && !isFull) movingAt = Date.now();
      if (Date.now() - movingAt > stuckForMs || Date.now() - began > timeoutMs) {
        const headline = `the pods are not ready after ${formatDuration(Date.now() - began)}.`;
        const causes = await Promise.all(blockers.map((blocker) => this.#explain(blocker)));
        const wayOut = worst.stuck ? "Correct that, and run again." : "If they only need longer, raise --timeout.";
        throw new Failure([headline, ...causes.flat(), isFull ? "Make room on a node." : wayOut].join("\n"));
      }
      await pause(pollMs / 2, signal);
    }
  }

  #isOutgoing(pod: Pod): boolean {
    return this.outgoing.has(pod.metadata.uid);
  }

  #terminations(states: readonly WorkloadState[]): Crash[] {
    return states.flatMap(({ workload, pods, passedProbes }) =>
      pods
        .filter((pod) => !this.#isOutgoing(pod))
        .flatMap((pod) => terminationsIn(pod, passedProbes?.includes(pod)))
        .map((death) => ({ ...death, workload })),
    );
  }

  /** A scratch namespace takes its events and logs with it, so they are quoted while they are there. */
  async #explain({ name, cause, pod, workload }: Blocker): Promise<string[]> {
    const { client, namespace } = this;
    const warnings = await client.list(Events, { namespace, fields: "type=Warning" }).catch(() => []);
    const warning = warnings
      .filter(({ involvedObject: { name: about = "" }, reason }) =>
        pod ? about === name : reason === "FailedCreate" && about.startsWith(workload.name),
      )
      .sort((a, b) => (a.lastTimestamp ?? "").localeCompare(b.lastTimestamp ?? ""))
      .findLast(({ reason, message = "" }) => reason !== "BackOff" && !cause.includes(message));
    const container = pod && statusesOf(pod).find(({ ready }) => !ready)?.name;
    const query = { container, tailLines: 3, limitBytes: 1000 };
    const log =
      container && (await client.text({ path: pathOf(Pods, { namespace, name }, "log"), query }).catch(() => ""));
    const lines = [
      `  ${name}: ${cause}`,
      ...(warning ? [`    event: ${warning.message}`] : []),
      ...(log ? log.trimEnd().split("\n") : []).map((line) => `    log: ${line}`),
    ];
    return lines.map((line) => line.replace(/\p{Cc}/gu, " "));
  }
}

interface Blocker extends NotReady {
  workload: Workload;
  name: string;
  pod?: Pod;
}

/** What keeps a workload from having all its replicas ready, and no others. */
export function findBlocker(state: WorkloadState, isOutgoing: (pod: Pod) => boolean): Blocker | undefined {
  const { workload, object, pods } = state;
  const itself = (cause: string, stuck = false) => ({ workload, name: workload.name, cause, stuck });
  const ofPod = (pod: Pod) => ({ workload, name: pod.metadata.name, pod, ...whyNotReady(pod) });
  if (!object) return itself("it does not exist", true);

  const current = pods.filter((pod) => !isOutgoing(pod) && !isDeleting(pod));
  const active = current.filter(isActive);
  const late = active.filter((pod) => !isReady(pod)).map(ofPod);
  if (late.length > 0) return late.find(({ stuck }) => stuck) ?? late[0];

  const status = (key: string) => Number(valueAt(object, ["status", key]) ?? 0);
  if (object.apiVersion === "apps/v1" && status("observedGeneration") < (object.metadata.generation ?? 0)) {
    return itself("its controller has not seen it yet");
  }
  const wanted = findWorkloads([object])[0]?.replicas ?? workload.replicas;
  const ended = current.find((pod) => !isActive(pod));
  if (active.length < wanted) return ended ? ofPod(ended) : itself(`it has ${active.length} of ${wanted} pods`);
  return pods.some((pod) => isOutgoing(pod) && isActive(pod)) ? itself("its old pods are still there") : undefined;
}
