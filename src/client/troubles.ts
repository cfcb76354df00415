// The usual troubles of a cluster's users, in plain words and with the way out.
import { groupBy } from "../group-by.js";
import type { Client } from "../kube/client/client.js";
import { containersOf, isOomKill, statusesOf } from "../kube/objects/containers.js";
import {
  type DisruptionBudget,
  DisruptionBudgets,
  type EndpointSlice,
  EndpointSlices,
  type Ingress,
  Ingresses,
  type Pod,
  Pods,
  type Service,
  Services,
} from "../kube/objects/kinds.js";
import { createdAt, isDeleting, type Kind, type KubeObject, namespacedName } from "../kube/objects/objects.js";

export interface Trouble {
  /** Such as `Pod shop/web-0`. */
  about: string;
  explanation: string;
}

export interface Workloads {
  pods: Pod[];
  budgets: DisruptionBudget[];
  ingresses: Ingress[];
  services: Service[];
  slices: EndpointSlice[];
}

/** A pod that is younger than this is just starting. */
const startingMs = 10_000;
/** An OOM kill is reported for this long. */
const oomMemoryMs = 24 * 3_600_000;

/** Objects with the same trouble are reported once, under the name of the first. */
export async function fetchTroubles(cluster: Client, signal: AbortSignal): Promise<Trouble[]> {
  const all = async <T extends KubeObject>(kind: Kind<T>): Promise<T[]> =>
    (await cluster.snapshot(kind, {}, signal)).items;
  const [pods, budgets, ingresses, services, slices] = await Promise.all([
    all(Pods),
    all(DisruptionBudgets),
    all(Ingresses),
    all(Services),
    all(EndpointSlices),
  ]);
  const troubles = findTroubles({ pods, budgets, ingresses, services, slices }, Date.now());
  return [...groupBy(troubles, ({ explanation }) => explanation)].map(([explanation, [first, ...others]]) => ({
    about: `${first?.about}${others.length > 0 ? ` (and ${others.length} more)` : ""}`,
    explanation,
  }));
}

export function findTroubles(workloads: Workloads, now: number): Trouble[] {
  const explain = <T extends KubeObject>(kind: string, objects: T[], why: (object: T) => Iterable<string>): Trouble[] =>
    objects
      .filter((object) => !isDeleting(object))
      .flatMap((object) =>
        [...new Set(why(object))].map((explanation) => ({
          about: `${kind} ${namespacedName(object.metadata)}`,
          explanation,
        })),
      );
  const backends = backendsIn(workloads);
  return [
    ...explain("Pod", workloads.pods, (pod) => [...pending(pod, now), ...killed(pod, now)]),
    ...explain("PodDisruptionBudget", workloads.budgets, blocking),
    ...explain("Ingress", workloads.ingresses, (ingress) => unanswered(ingress, backends)),
  ];
}

/** The scheduler lists a cause for each kind of node. The first of these that it names is the one that matters. */
const schedulingCauses: [RegExp, string][] = [
  [/persistentvolumeclaim/i, "its volume is not there yet. See: kubectl describe pvc"],
  [
    /Insufficient memory/,
    "no worker has the memory that it requests. Add workers, or measure it with: sendan rightsize",
  ],
  [/Insufficient cpu/, "no worker has the CPU that it requests. Add workers, or measure it with: sendan rightsize"],
  [/Too many pods/, "every worker has as many pods as it takes. Add workers"],
  [
    /anti-affinity|topology spread/,
    "its rules keep it away from every worker that is left. Add workers, or loosen the rules",
  ],
  [/node affinity\/selector/, "no worker has the labels that it asks for. Give them to a pool, or change its selector"],
  [/untolerated taint|unschedulable/, "there is no worker whose taints it tolerates. Add workers, or a toleration"],
];

function* pending(pod: Pod, now: number): Iterable<string> {
  const { phase, conditions = [] } = pod.status ?? {};
  if (phase !== "Pending" || now - createdAt(pod) < startingMs) return;
  const { status, message = "" } = conditions.find(({ type }) => type === "PodScheduled") ?? {};
  if (status === "False") yield `is pending: ${schedulingCauses.find(([sign]) => sign.test(message))?.[1] ?? message}`;
  for (const { image, state } of statusesOf(pod)) {
    const { reason = "", message } = state?.waiting ?? {};
    if (/Image/.test(reason))
      yield `is pending: its image ${image} cannot be pulled. Check the name, and that the registry has it`;
    if (reason === "CreateContainerConfigError") yield `is pending: ${message}`;
  }
}

function* killed(pod: Pod, now: number): Iterable<string> {
  for (const { name, state, lastState } of statusesOf(pod)) {
    const end = state?.terminated ?? lastState?.terminated;
    if (!end || !isOomKill(end, pod, name) || now - Date.parse(end.finishedAt ?? "") > oomMemoryMs) continue;
    const limit = containersOf(pod).find((one) => one.name === name)?.resources?.limits?.memory;
    yield limit
      ? `had ${name} killed for using more memory than its limit, ${limit}. Raise the limit`
      : `had ${name} killed when its node ran out of memory. Request what it uses: sendan rightsize`;
  }
}

function* blocking({ status }: DisruptionBudget): Iterable<string> {
  if (!status || status.disruptionsAllowed > 0 || status.expectedPods === 0 || status.desiredHealthy === 0) return;
  const { currentHealthy, desiredHealthy, expectedPods } = status;
  const cause =
    desiredHealthy >= expectedPods
      ? `it needs ${desiredHealthy} pods, and there are ${expectedPods}. Add a replica, or set maxUnavailable: 1`
      : `it needs ${desiredHealthy} healthy pods, and ${currentHealthy} of ${expectedPods} are. Mend the others`;
  yield `holds up upgrades, since none of its pods may be moved: ${cause}`;
}

/** For each Service that has endpoints of its own, how many it has, and how many of them are ready. */
function backendsIn({ services, slices }: Workloads): Map<string, { all: number; ready: number } | undefined> {
  const backends = new Map(
    services.map(({ metadata, spec }) => [
      namespacedName(metadata),
      spec?.type === "ExternalName" ? undefined : { all: 0, ready: 0 },
    ]),
  );
  for (const { metadata, endpoints } of slices) {
    const counts = backends.get(
      namespacedName({ ...metadata, name: metadata.labels?.["kubernetes.io/service-name"] ?? "" }),
    );
    if (!counts) continue;
    counts.all += endpoints?.length ?? 0;
    counts.ready += endpoints?.filter(({ conditions }) => conditions?.ready !== false).length ?? 0;
  }
  return backends;
}

function* unanswered({ metadata, spec }: Ingress, backends: ReturnType<typeof backendsIn>): Iterable<string> {
  const paths = (spec?.rules ?? []).flatMap(({ http }) => http?.paths ?? []);
  for (const backend of [spec?.defaultBackend, ...paths.map((path) => path.backend)]) {
    const name = backend?.service?.name;
    if (!name) continue;
    const key = namespacedName({ ...metadata, name });
    const counts = backends.get(key);
    if (!backends.has(key)) yield `has nowhere to send requests: there is no Service ${name}`;
    else if (counts?.all === 0)
      yield `has nowhere to send requests: the Service ${name} selects no running pod. Check its selector`;
    else if (counts?.ready === 0) yield `has nowhere to send requests: no pod of the Service ${name} is ready`;
  }
}
