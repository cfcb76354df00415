// The sizes of a cluster's etcd, control plane and ingress where its spec does not say.
import { z } from "zod";

export const defaultReplicas = z.object({ etcd: z.int(), controlPlane: z.int(), ingress: z.int() });
export type DefaultReplicas = z.output<typeof defaultReplicas>;
type Field = keyof DefaultReplicas;

const oneOfEach: DefaultReplicas = { etcd: 1, controlPlane: 1, ingress: 1 };

/** Enough to outlast the loss of any one machine. On `local` they would all share one host, so more add no safety. */
export function defaultReplicasOn(providerType: string): DefaultReplicas {
  return providerType === "local" ? oneOfEach : { etcd: 3, controlPlane: 2, ingress: 2 };
}

interface Sized {
  spec: Record<Field, { replicas?: number }>;
  status?: { release?: object; defaultReplicas?: DefaultReplicas };
}

/**
 * The spec's etcd, control plane and ingress, each with its size filled in. A cluster keeps the defaults that it was
 * made with, which are in its status. One that is older than that field was made with one of each. So the Provider is
 * needed only for a cluster that has no release yet.
 */
export function builtInPools<T extends Sized>(
  { spec, status }: T,
  provider?: { status?: { defaultReplicas?: DefaultReplicas } },
): { [F in Field]: T["spec"][F] & { replicas: number } } {
  const defaults = (status?.release ? status : provider?.status)?.defaultReplicas ?? oneOfEach;
  const sized = <F extends Field>(field: F) => ({
    ...(spec as T["spec"])[field],
    replicas: spec[field].replicas ?? defaults[field],
  });
  return { etcd: sized("etcd"), controlPlane: sized("controlPlane"), ingress: sized("ingress") };
}
