// Samples name a workload, and perhaps its namespace. These rules find where that is too little to choose what to edit.
import { InputError } from "../../errors.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { byName } from "../lookup.js";
import { findWorkloads } from "../workloads.js";
import { valueAt } from "./fields.js";
import { declaresReleases } from "./gitops.js";
import { objectTitle } from "./proof.js";
import type { Source } from "./source.js";

interface Found {
  owners: ReadonlyMap<KubeObject, Source>;
  /** The objects that were not understood, and the releases that were not rendered. */
  passedOver: readonly KubeObject[];
}

/** From `-n` and `--workload`. */
interface Choice {
  namespace?: string;
  workload?: readonly string[];
}

/** Fails if two environments give a workload, or a release, the same name and namespace. */
export function refuseNamesakes({ owners }: Found, { namespace, workload: names }: Choice): void {
  const all = [...owners.keys()];
  const subjects = [
    ...findWorkloads(all).filter(({ name }) => names?.includes(name) ?? true),
    ...all.filter(declaresReleases).map((object) => ({ ...object.metadata, object })),
  ].filter((subject) => !namespace || (subject.namespace ?? namespace) === namespace);
  const namesakes = byName(subjects, (subject) => subject);
  for (const subject of subjects) {
    const { object } = subject;
    // The advice itself says when samples fit two plain manifests.
    if (owners.get(object)?.isPlain) continue;
    const twins = namesakes(subject).filter((other) => other.object.kind === object.kind);
    const sources = new Set(twins.map((other) => owners.get(other.object)?.name));
    if (sources.size < 2) continue;
    throw new InputError(
      `${objectTitle(object)} is in more than one environment: ${[...sources].join(", ")}. Pass the one that was measured with -f.`,
    );
  }
}

/** The workloads that cannot be sized safely without something that was passed over. */
export function findDoubtful(
  { owners, passedOver }: Found,
  choice: Choice,
): { object: KubeObject; source: Source; reason: string }[] {
  const namesakes = byName(passedOver, ({ metadata }) => metadata);
  const scalers = byName(passedOver, (object) => {
    const target = valueAt(object, ["spec", "scaleTargetRef"]) ?? valueAt(object, ["spec", "targetRef"]);
    return { namespace: object.metadata.namespace, name: String(valueAt(target, ["name"]) ?? "") };
  });
  return findWorkloads([...owners.keys()]).flatMap(({ object, name, namespace, scaledAs }) => {
    const source = owners.get(object) as Source;
    const doubt = (why: string) => ({ object, source, reason: `${objectTitle(object)}: ${why}` });
    const [scaler] = scalers({ name: scaledAs?.name ?? name, namespace });
    if (scaler) return doubt(`${objectTitle(scaler)} targets it, and was skipped.`);
    const { kind, metadata } = source.declaredBy ?? object;
    const twin = namesakes({ name: metadata.name, namespace: choice.namespace }).find((other) => other.kind === kind);
    if (!twin || source.isPlain) return [];
    return doubt(`the samples may be those of ${objectTitle(twin)}, which was skipped. Narrow -f or -n.`);
  });
}
