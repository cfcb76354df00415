// Whose samples a heading names.
import { groupBy } from "../../group-by.js";
import type { Usage } from "../usage.js";
import type { Workload } from "../workloads.js";
import { looksLikeUnit, quote } from "./cells.js";
import { guessOwner, podNameRegExp } from "./pod-names.js";
import type { Labels } from "./prometheus-api.js";

export interface Heading {
  namespace?: string;
  /** A workload's name, or a pod's. */
  name: string;
  container?: string;
  /** The rest is known only of a series that has Prometheus's labels. */
  labelled?: { isPod: boolean; metric?: string; cluster?: string };
}

const workloadLabels = ["workload", "deployment", "statefulset", "daemonset"];
/** The labels that may have a column each, where a file has a row for each sample. */
export const labelColumns = [...workloadLabels, "pod", "container", "namespace", "cluster", "__name__"];

/** The name and the unit in `web (MiB)`, `web [MiB]` or `web MiB`. */
export function splitUnit(cell: string): [name: string, unit?: string] {
  const afterLabels = cell.lastIndexOf("}") + 1;
  const bracket = cell.slice(afterLabels).search(/[([]/);
  const start = bracket < 0 ? cell.lastIndexOf(" ") + 1 : afterLabels + bracket;
  const [name, unit] = [cell.slice(0, start).trim(), cell.slice(start)];
  return name && !name.endsWith("/") && looksLikeUnit(unit) ? [name, unit] : [cell];
}

/** `namespace/workload/container` or its shorter forms, or `metric{pod="web-1", container="app"}`. */
export function parseHeading(text: string): Heading {
  const [, metric, labels] = /^([^{]*)\{(.*)\}$/s.exec(text) ?? [];
  if (labels !== undefined) {
    const pairs = [...labels.matchAll(/(?:^|[\s,])(\w+)\s?[=:]\s?(?:"([^"]*)"|([^\s,]*))/g)];
    const named = Object.fromEntries(pairs.map(([, label, quoted, bare]) => [label, quoted ?? bare]));
    return fromLabels({ __name__: /^[a-z]+[_:][\w:]+$/.exec(metric?.trim() ?? "")?.[0], ...named }, text);
  }
  const parts = text.split("/").map((part) => part.trim());
  const [first = "", second, third] = parts;
  if (parts.length > 3 || parts.includes("") || /\p{Cc}/u.test(text)) throw notAHeading(text);
  return second && third ? { namespace: first, name: second, container: third } : { name: first, container: second };
}

export function fromLabels(labels: Labels, text: string): Heading {
  const { namespace, cluster, __name__: metric, pod = labels.pod_name, container = labels.container_name } = labels;
  const workload = workloadLabels.map((label) => labels[label]).find(Boolean);
  const name = workload || pod || container;
  if (!name || /\p{Cc}/u.test(text)) throw notAHeading(text);
  const labelled = { isPod: !workload && Boolean(pod), metric, cluster };
  return { namespace: namespace || undefined, name, container: container || undefined, labelled };
}

function notAHeading(text: string): Error {
  return new Error(`${quote(text)} is not a heading. Write workload/container, a pod's name, or labels with a pod.`);
}

/** Finds the workload that a heading means, among those of a manifest. */
export class HeadingMatcher {
  readonly #named: Map<string, Workload[]>;
  readonly #operated: { workload: Workload; pods: RegExp }[];

  constructor(workloads: readonly Workload[]) {
    this.#named = groupBy(workloads, ({ name }) => name);
    this.#operated = workloads.flatMap((workload) =>
      workload.podNames ? { workload, pods: podNameRegExp(workload) } : [],
    );
  }

  /** A workload's own name comes first: `web-2` may be a Deployment, or a pod of the StatefulSet `web`. */
  find({ namespace, name: written, labelled }: Heading): Workload | undefined {
    const name = written.toLowerCase();
    const isHere = (workload: Workload) => !namespace || (workload.namespace ?? namespace) === namespace;
    const named = (candidate: string) => this.#named.get(candidate)?.filter(isHere) ?? [];
    const exact = named(name).find(({ kind }) => !labelled?.isPod || kind === "Pod");
    const parts = name.split("-");
    const shorter = [1, 2, 3].flatMap((cut) => named(parts.slice(0, -cut).join("-")));
    return (
      exact ??
      this.#operated.find(({ workload, pods }) => isHere(workload) && pods.test(name))?.workload ??
      shorter.find((workload) => suitsPodName(name, workload))
    );
  }

  /** Without a manifest, only a name that can be nothing but a pod's is taken for one. */
  namesFor(heading: Heading): Pick<Usage, "namespace" | "workload" | "container"> {
    const { namespace, name, container, labelled } = heading;
    const guess = guessOwner(name.toLowerCase()).name;
    const isPod =
      labelled?.isPod ||
      ["Deployment", "CronJob"].some((kind) => suitsPodName(name.toLowerCase(), { name: guess, kind }));
    const isGuessed = isPod && !this.#named.has(guess);
    return { namespace, workload: this.find(heading)?.name ?? (isGuessed ? guess : name), container };
  }
}

function suitsPodName(pod: string, { name, kind }: Pick<Workload, "name" | "kind">): boolean {
  return podNameRegExp({ name, kind }).test(pod);
}
