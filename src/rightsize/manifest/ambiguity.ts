// Samples name a workload, and perhaps its namespace. These rules find where that is too little to choose what to edit.
import { InputError } from "../../errors.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { byName } from "../lookup.js";
import { findWorkloads } from "../workloads.js";
import { valueAt } from "./fields.js";
import type { ManifestFile } from "./file.js";
import { declaresReleases } from "./gitops.js";
import { objectTitle } from "./proof.js";
import type { ReadOptions } from "./read.js";
import type { Source } from "./source.js";

interface Found {
  owners: ReadonlyMap<KubeObject, Source>;
  /** The objects that were not understood, and the releases that were not rendered. */
  passedOver: readonly KubeObject[];
}

/** Fails if two environments give a workload, or a release, the same name and namespace. */
export function refuseNamesakes({ owners }: Found, { namespace, workload: names }: ReadOptions): void {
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

const autoscalerKind = /\bkind"?: *["']?(\w*PodAutoscaler|ScaledObject)\b/;
const scaledName = /\b(?:scaleTargetRef|targetRef)"?:[\s\S]{0,200}?\bname"?: *["']?([a-z0-9][\w.-]*)/g;

/** The text of a file that was skipped, wholly or in part, may still say which workloads its autoscalers target. */
export function findUnreadAutoscalers(text: string, { objects }: ManifestFile): KubeObject[] {
  const kind = autoscalerKind.exec(text)?.[1];
  const read = new Set([...objects.keys()].map(targetName));
  return [...(kind ? text.matchAll(scaledName) : [])].flatMap(([, name = ""]) =>
    read.has(name) ? [] : { kind, metadata: { name: `for ${name}` }, spec: { targetRef: { name } } },
  );
}

function targetName(autoscaler: KubeObject): string {
  const target = valueAt(autoscaler, ["spec", "scaleTargetRef"]) ?? valueAt(autoscaler, ["spec", "targetRef"]);
  return String(valueAt(target, ["name"]) ?? "");
}

/** The workloads that cannot be sized safely without something that was passed over. */
export function findDoubtful(
  { owners, passedOver }: Found,
  choice: ReadOptions,
): { object: KubeObject; source: Source; reason: string }[] {
  const namesakes = byName(passedOver, ({ metadata }) => metadata);
  const scalers = byName(passedOver, (object) => ({ namespace: object.metadata.namespace, name: targetName(object) }));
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
