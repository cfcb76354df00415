import { shortList } from "../words.js";
import { byName } from "./lookup.js";
import type { Usage } from "./usage.js";
import type { Container, Workload } from "./workloads.js";

const mostListed = 20;

/** A container, and what was measured of it. */
export interface Subject {
  workload: Workload;
  container: Container;
  usage?: Usage;
  /** Why these samples belong to no container of the manifest. */
  mismatch?: string;
}

/** Pairs samples with containers. Without a manifest, each name stands for a container that has no request yet. */
export function matchSubjects(usages: readonly Usage[], workloads: readonly Workload[]): Subject[] {
  const subjects: Subject[] = workloads.flatMap((workload) =>
    workload.containers.map((container) => ({ workload, container })),
  );
  const named = byName(subjects, ({ workload }) => ({
    name: workload.name.toLowerCase(),
    namespace: workload.namespace,
  }));
  const strays = usages.flatMap((usage) => {
    const ofWorkload = named({ name: usage.workload.toLowerCase(), namespace: usage.namespace }).filter(
      ({ workload }) => workload.kind === (usage.kind ?? workload.kind),
    );
    // Names in Kubernetes are in lower case, so a spreadsheet's capitals lose nothing.
    const containerName = usage.container?.toLowerCase();
    const matches = ofWorkload.filter(({ container }) =>
      containerName === undefined ? container.longRunning : container.name.toLowerCase() === containerName,
    );
    const [match] = matches;
    if (match && matches.length === 1 && !match.usage) {
      match.usage = usage;
      return [];
    }
    return { ...standIn(usage), mismatch: workloads.length > 0 ? whyUnmatched(usage, ofWorkload, matches) : undefined };
  });
  return [...subjects.filter(({ container, usage }) => container.longRunning || usage), ...strays];
}

export function anyMatches(usages: readonly Usage[], workloads: readonly Workload[]): boolean {
  return matchSubjects(usages, workloads).some((subject) => subject.usage && inManifest(subject));
}

/** The names in the samples and in the manifest, for the error that says that none match. */
export function bothSetsOfNames(usages: readonly Usage[], workloads: readonly Workload[]): string {
  const line = (title: string, all: (string | undefined)[][]) => {
    const names = all.map((parts) => parts.filter(Boolean).join("/"));
    return names.length > 0 ? `  ${title} ${shortList(names, mostListed)}` : [];
  };
  const measured = usages.map(({ namespace, workload, container }) => [namespace, workload, container]);
  const declared = workloads.flatMap(({ namespace, name, containers }) =>
    containers.map((one) => [namespace, name, one.name]),
  );
  return [line("samples: ", measured), line("manifest:", declared)].flat().join("\n");
}

function whyUnmatched(usage: Usage, ofWorkload: Subject[], matches: Subject[]): string {
  const names = (subjects: Subject[]) =>
    subjects
      .map(({ workload, container }) => [workload.namespace, workload.name, container.name].filter(Boolean).join("/"))
      .join(", ");
  if (ofWorkload.length === 0) return `the manifest has no workload named ${usage.workload}`;
  if (matches.length === 0) return `the manifest has no such container, only ${names(ofWorkload)}`;
  if (matches.length === 1) return `${names(matches)} is already measured under another name`;
  return `these samples could be of any of ${names(matches)}. Name one of them in full`;
}

function standIn(usage: Usage): Subject {
  const { workload: name, namespace, kind = "" } = usage;
  const container = { name: usage.container ?? name, path: [], longRunning: true, resources: {} };
  const object = { metadata: { name } };
  const workload = { object, kind, name, namespace, replicas: 1, containers: [container], pod: {} };
  return { workload, container, usage };
}

/** False for a container that only stands in for samples that matched none. */
export function inManifest({ container }: Pick<Subject, "container">): boolean {
  return container.path.length > 0;
}
