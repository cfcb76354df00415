// Whose a pod is: by kube-state-metrics' owner labels where the store has them, and otherwise by its name.
import { guessOwner, isCutAlike, type Owner } from "./pod-names.js";
import type { Labels } from "./prometheus-api.js";

/** Whose history to read. Without a name, that of every workload. */
export interface Target {
  name?: string;
  kind?: string;
  namespace?: string;
  /** A regular expression for its pods' names, where an operator makes them. */
  podNames?: string;
  /** Containers to answer for even when they have no samples, so that the report can print the query. */
  containers?: readonly string[];
}

/** The metrics that name an owner, and the label and kind of what is owned. */
const ownerMetrics = {
  kube_pod_owner: ["pod", "Pod"],
  kube_replicaset_owner: ["replicaset", "ReplicaSet"],
  kube_job_owner: ["job_name", "Job"],
} as const;

const builtInKinds = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob", "Pod"];

export class Owners {
  readonly #owners = new Map<string, Owner | undefined>();

  add(metric: keyof typeof ownerMetrics, labels: Labels): void {
    const [label, ownedKind] = ownerMetrics[metric];
    const { namespace, owner_kind: kind, owner_name: name, owner_is_controller: isController } = labels;
    if (isController === "false") return;
    // A static pod's owner is its Node.
    const isOwned = name && kind && kind !== "<none>" && kind !== "Node";
    this.#owners.set(`${namespace} ${ownedKind} ${labels[label]}`, isOwned ? { kind, name } : undefined);
  }

  /** The pod, its owner, and that one's owner. Undefined if kube-state-metrics has not seen the pod. */
  chain({ namespace, pod = "" }: Labels): Owner[] | undefined {
    const key = ({ kind, name }: Owner) => `${namespace} ${kind} ${name}`;
    const itself = { kind: "Pod", name: pod };
    if (!this.#owners.has(key(itself))) return undefined;
    const owner = this.#owners.get(key(itself));
    if (!owner) return [itself];
    const next = this.#owners.has(key(owner)) ? this.#owners.get(key(owner)) : ownerByName(owner);
    return next ? [itself, owner, next] : [itself, owner];
  }

  /** The workload that a pod is part of. */
  workload(labels: Labels): Owner {
    return this.chain(labels)?.at(-1) ?? guessOwner(labels.pod ?? "");
  }

  /** For a pod whose name suits the target. */
  belongsTo(labels: Labels, { name, kind, podNames }: Target): boolean {
    if (podNames) return true;
    const chain = this.chain(labels);
    // The minute in the name of a CronJob's pod could be taken for a Deployment's hash.
    if (!chain) return kind !== "Deployment" || guessOwner(labels.pod ?? "").kind !== "CronJob";
    const isBuiltIn = builtInKinds.includes(kind ?? "");
    return chain.some((owner) => owner.name === name && (!isBuiltIn || owner.kind === kind));
  }

  /** Whether the pod has no known owner, and its name was cut too short to tell which workload it is from. */
  isInDoubt(labels: Labels, { name, kind }: Target): boolean {
    if (this.chain(labels)) return false;
    const pod = labels.pod ?? "";
    if (name === undefined) return isCutAlike(pod, guessOwner(pod).name);
    return kind !== "Pod" && isCutAlike(pod, name);
  }
}

/** The names of ReplicaSets and of a CronJob's Jobs are never cut. */
function ownerByName({ kind, name }: Owner): Owner | undefined {
  const deployment = kind === "ReplicaSet" && /^(.+)-[bcdf4-9]{6,10}$/.exec(name)?.[1];
  const cronJob = kind === "Job" && /^(.+)-\d{8,}$/.exec(name)?.[1];
  if (deployment) return { kind: "Deployment", name: deployment };
  return cronJob ? { kind: "CronJob", name: cronJob } : undefined;
}
