// What a Service's owner is told: its status, and an Event whenever that changes.
import { isDeepStrictEqual } from "node:util";
import type { LoadBalancer } from "../../api/load-balancer.js";
import { isOurs, loadBalancerClass, whyUnsupported } from "../../domain/services/request.js";
import type { Happening } from "../../kube/client/store.js";
import { currentCondition } from "../../kube/objects/conditions.js";
import type { Service } from "../../kube/objects/kinds.js";
import { timestamp } from "../../kube/objects/objects.js";
import { serviceCondition } from "../../workload-cluster/services.js";

const eventTypes = {
  Ready: "Normal",
  Pending: undefined,
  OtherClass: "Normal",
  Unsupported: "Warning",
  OverQuota: "Warning",
  ProviderError: "Warning",
} as const;

interface Answer {
  reason: keyof typeof eventTypes;
  message: string;
  address?: string;
}

export interface Report {
  /** With its new status. */
  service: Service;
  event?: Happening;
}

/** `overQuota` is what to say if the Service has no load balancer and cannot have one. */
export function answerTo(service: Service, balancer?: LoadBalancer, overQuota?: string): Answer | undefined {
  const { type, loadBalancerClass: asked } = service.spec ?? {};
  if (type !== "LoadBalancer") return undefined;
  if (!isOurs(service)) {
    return {
      reason: "OtherClass",
      message: `left to whatever serves the class ${asked}. Sendan's is ${loadBalancerClass}.`,
    };
  }
  // An address is given out once something stands at it, and kept while the cloud makes that again.
  const reserved = balancer?.status?.address;
  const given = service.status?.loadBalancer?.ingress?.[0]?.ip === reserved;
  const address = given || balancer?.status?.members ? reserved : undefined;

  const refusal = whyUnsupported(service);
  if (refusal) return { reason: "Unsupported", message: refusal, address };
  if (!balancer && overQuota) return { reason: "OverQuota", message: overQuota };
  const condition = balancer && currentCondition(balancer);
  if (condition?.state === "stalled" || condition?.reason === "Retrying") {
    return { reason: "ProviderError", message: condition.message, address };
  }
  if (!address) return { reason: "Pending", message: "waiting for the provider to make its load balancer" };
  const { allowedMachines } = balancer?.spec ?? {};
  const limit =
    allowedMachines && !allowedMachines.cluster
      ? ". It is internal, and takes only this tenant's clusters. For others, set loadBalancerSourceRanges."
      : "";
  return { reason: "Ready", message: `its load balancer is at ${address}${limit}`, address };
}

/** What to write, if the Service does not yet show the answer. Without an answer, the last one is taken back. */
export function statusUpdate(service: Service, answer: Answer | undefined, now: number): Report | undefined {
  const { conditions = [], loadBalancer = {} } = service.status ?? {};
  const told = conditions.find(({ type }) => type === serviceCondition);
  const isNews = told?.reason !== answer?.reason || told?.message !== answer?.message;
  // With `Proxy`, pods call the load balancer too, rather than have kube-proxy take them round it.
  const ingress = answer?.address ? [{ ip: answer.address, ipMode: "Proxy" }] : [];
  const ownsAddress = answer?.reason !== "OtherClass";
  if (!isNews && (!ownsAddress || isDeepStrictEqual(loadBalancer.ingress ?? [], ingress))) return undefined;

  const others = conditions.filter((condition) => condition !== told);
  const status = { conditions: others, loadBalancer: ownsAddress ? { ingress } : loadBalancer };
  if (!answer) return { service: { ...service, status } };
  const { reason, message } = answer;
  const holds = reason === "Ready" ? "True" : "False";
  const lastTransitionTime = told?.status === holds ? told.lastTransitionTime : timestamp(now);
  others.push({ type: serviceCondition, status: holds, reason, message, lastTransitionTime });
  const type = eventTypes[reason];
  return { service: { ...service, status }, event: isNews && type ? { type, reason, message } : undefined };
}
