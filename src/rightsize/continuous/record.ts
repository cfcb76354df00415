// A workload's advice and history. They are kept in a ConfigMap that the workload owns, so it is deleted with it.
import type { ConfigMap } from "kubernetes-types/core/v1.js";
import { z } from "zod";
import type { Named } from "../../kube/objects/kinds.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { isQuantity } from "../../kube/objects/quantity.js";
import { type Resource, resources, toAmount } from "../usage.js";
import { history } from "./history.js";
import { rightsizeKey } from "./opt-in.js";

const quantity = z.string().refine(isQuantity);
const amounts = z.object({ memory: quantity.optional(), cpu: quantity.optional() }).optional();

const size = z.object({ requests: amounts, limits: amounts });
export type Size = z.output<typeof size>;

/** The requests and limits that `to` names and `from` does not have, and by how much each would rise. */
export function sizeChanges(from: Size = {}, to: Size = {}): { field: keyof Size; resource: Resource; by: number }[] {
  return (["requests", "limits"] as const).flatMap((field) =>
    resources.flatMap((resource) => {
      const [had, wanted] = [from[field]?.[resource], to[field]?.[resource]];
      const by = wanted ? toAmount(resource, wanted) - toAmount(resource, had ?? 0) : 0;
      return by === 0 ? [] : { field, resource, by };
    }),
  );
}

const decision = z.object({
  action: z.enum(["keep", "raise", "lower", "set", "skip"]),
  current: z.number().nullable(),
  recommended: z.number().nullable(),
  reason: z.string().optional(),
});

const advice = z.object({
  formatVersion: z.literal(1),
  kind: z.string(),
  workload: z.string(),
  mode: z.enum(["recommend", "auto"]),
  replicas: z.number(),
  /** It has been watched for long enough. */
  firm: z.boolean(),
  containers: z.array(z.object({ container: z.string(), memory: decision.optional(), cpu: decision.optional() })),
});
export type PublishedAdvice = z.output<typeof advice>;

const learnt = z.object({
  name: z.string(),
  memory: history.optional(),
  cpu: history.optional(),
  /** The peaks of memory during start-up and of CPU. The histories leave them out, but a limit must allow for them. */
  startUpMemory: z.number().optional(),
  peakCpu: z.number().optional(),
  /** The template's resources, as JSON. When its owner changes them, `size` is dropped. */
  basis: z.string(),
  basisChangedAt: z.number().optional(),
  /** What its pods are given in place of the template's. */
  size: size.optional(),
  /** When a person gave a pod more, in place, by the pod's uid. */
  raisedByHand: z.record(z.string(), z.number()).optional(),
  loweredAt: z.number().optional(),
  /** The last OOM kill that was answered, and how many raises there have been in a row. */
  kill: z.object({ at: z.number(), raises: z.int() }).optional(),
});
export type ContainerRecord = z.output<typeof learnt>;

const memory = z.object({ formatVersion: z.literal(1), containers: z.array(learnt) });

export function recordName({ kind = "", metadata }: KubeObject): string {
  return `rightsize.${kind.toLowerCase()}.${metadata.name}`.slice(0, 253);
}

export function buildRecord(
  workload: KubeObject,
  published: PublishedAdvice,
  containers: ContainerRecord[],
): Named<ConfigMap> {
  const { apiVersion = "", kind = "", metadata } = workload;
  return {
    metadata: {
      name: recordName(workload),
      namespace: metadata.namespace,
      labels: { [rightsizeKey]: published.mode },
      ownerReferences: [{ apiVersion, kind, name: metadata.name, uid: String(metadata.uid) }],
    },
    data: {
      "advice.json": `${JSON.stringify(published, undefined, 2)}\n`,
      "history.json": JSON.stringify({ formatVersion: 1, containers }),
    },
  };
}

/** The namespace's owner may have edited the ConfigMap, so text that cannot be read is treated as missing. */
function read<T>(schema: z.ZodType<T>, text = ""): T | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export function adviceIn({ data }: ConfigMap): PublishedAdvice | undefined {
  return read(advice, data?.["advice.json"]);
}

export function learntIn({ data }: ConfigMap): ContainerRecord[] {
  return read(memory, data?.["history.json"])?.containers ?? [];
}
