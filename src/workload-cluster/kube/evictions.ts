import { type Client, pathOf } from "../../kube/client/client.js";
import { ApiError, hasCode, ignore } from "../../kube/client/transport.js";
import { DisruptionBudgets, Pods } from "../../kube/objects/kinds.js";
import { budgetsCovering } from "../../kube/objects/scheduler.js";
import type { EvictionRefusal, WorkloadPod } from "../workload-cluster.js";
import { denyingWebhook, pastWebhooks } from "./webhooks.js";

/** Asks the API server to evict the pod, and returns what refused, if anything did. */
export async function evict(client: Client, pod: WorkloadPod, healing: boolean): Promise<EvictionRefusal | undefined> {
  const metadata = { namespace: pod.namespace, name: pod.name };
  const body = { apiVersion: "policy/v1", kind: "Eviction", metadata };
  const call = { method: "POST", path: pathOf(Pods, metadata, "eviction"), body, impatient: true } as const;
  try {
    await pastWebhooks(client, (as) => as.json(call).catch(ignore(404)), { respectDenial: !healing });
    return undefined;
  } catch (error) {
    const webhook = denyingWebhook(error);
    if (webhook) return { webhook };
    const budget = hasCode(error, 429) && /disruption budget (\S+)/.exec(error.causes[0]?.message ?? "")?.[1];
    if (budget) return { budgets: [budget] };
    if (!(error instanceof ApiError) || !error.message.includes("more than one PodDisruptionBudget")) throw error;

    // Kubernetes does not say which they are.
    const { namespace } = metadata;
    const [held, all] = await Promise.all([client.get(Pods, metadata), client.list(DisruptionBudgets, { namespace })]);
    return held && { budgets: budgetsCovering(held, all).map((one) => one.metadata.name) };
  }
}
