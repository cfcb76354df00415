import type * as networking from "kubernetes-types/networking/v1.js";
import { group } from "../../api/names.js";
import type { Ingress, Named } from "../../kube/kinds.js";
import { clusterWide } from "../../kube/kinds.js";
import { keyOf } from "../../kube/objects.js";

export type IngressClass = Named<networking.IngressClass>;

export const IngressClasses = clusterWide<IngressClass>("networking.k8s.io/v1", "IngressClass");

export function isOurs({ metadata, spec }: Ingress, classes: IngressClass[]): boolean {
  const named = spec?.ingressClassName ?? metadata.annotations?.["kubernetes.io/ingress.class"];
  return classes.some(({ metadata: { name, annotations }, spec }) => {
    const isDefault = annotations?.["ingressclass.kubernetes.io/is-default-class"] === "true";
    return spec?.controller === `${group}/ingress` && (named ? named === name : isDefault);
  });
}

/** The order in which Ingresses win conflicts. Names break ties, so that every node agrees. */
export function oldestFirst(ingresses: Ingress[]): Ingress[] {
  const rank = ({ metadata }: Ingress): string => `${metadata.creationTimestamp} ${keyOf(metadata)}`;
  return ingresses.toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1));
}

/** The addresses to write to an Ingress's status, or nothing if it is right. Another controller's are left alone. */
export function addressesToWrite(ingress: Ingress, ours: boolean, ip: string): { ip: string }[] | undefined {
  const shown = ingress.status?.loadBalancer?.ingress ?? [];
  const showsOurs = shown.length === 1 && shown[0]?.ip === ip;
  if (ours === showsOurs) return undefined;
  return ours ? [{ ip }] : [];
}
