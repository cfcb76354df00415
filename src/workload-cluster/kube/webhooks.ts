// Admission webhooks are called for every user, the manager too. One that is down would keep a dead machine's pods for ever.
import type { ValidatingWebhook, ValidatingWebhookConfiguration } from "kubernetes-types/admissionregistration/v1.js";
import { Client } from "../../kube/client/client.js";
import { ApiError, ignore } from "../../kube/client/transport.js";
import { clusterWide } from "../../kube/objects/kinds.js";
import { pause } from "../../time.js";

const configurations = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"].map((kind) =>
  clusterWide<ValidatingWebhookConfiguration>("admissionregistration.k8s.io/v1", kind),
);

/** Whom the manager acts as for a call that no webhook may hold up. Webhooks still see all its other calls. */
const healer = { username: "sendan-healing", groups: ["system:masters"] };

const exemption = {
  name: "sendan.dev/healing",
  expression: `request.userInfo.username != '${healer.username}' || !('system:masters' in request.userInfo.groups)`,
};

/** The name of the webhook that answered a call with a refusal, as opposed to one that could not be called. */
export function denyingWebhook(error: unknown): string | undefined {
  return error instanceof ApiError ? /^admission webhook "([^"]+)" denied/.exec(error.message)?.[1] : undefined;
}

/** A webhook may take longer to time out than the manager's call does, and then the error does not name it. */
function mayBeWebhook(error: unknown): boolean {
  return error instanceof ApiError ? error.message.includes("webhook") : String(error).includes("no answer in");
}

/**
 * Makes a call about a pod or a Node. If a webhook stands in its way, the call is made again past the webhooks, unless
 * `respectDenial` is set and the webhook is working.
 */
export async function pastWebhooks<T>(
  client: Client,
  call: (client: Client) => Promise<T>,
  { respectDenial = false } = {},
): Promise<T> {
  try {
    return await call(client);
  } catch (error) {
    if (!mayBeWebhook(error) || (respectDenial && denyingWebhook(error))) throw error;
  }
  await exemptHealer(client);
  const exempt = new Client({ ...client.connection, actAs: healer });
  try {
    for (let triesLeft = 5; ; triesLeft--) {
      try {
        return await call(exempt);
      } catch (error) {
        if (triesLeft === 0 || !(error instanceof ApiError) || !mayBeWebhook(error)) throw error;
        // An API server takes a moment to learn of the exemption.
        await pause(200);
      }
    }
  } finally {
    await exempt.close();
  }
}

function lacksExemption({ rules = [], matchConditions = [] }: ValidatingWebhook): boolean {
  const isAboutNodesOrPods = (rules as { apiGroups?: string[]; resources?: string[] }[]).some(
    ({ apiGroups = [], resources = [] }) =>
      apiGroups.some((group) => group === "" || group === "*") &&
      resources.some((resource) => /^(pods|nodes|\*)(\/|$)/.test(resource)),
  );
  const isExempt = matchConditions.some(({ expression }) => expression === exemption.expression);
  return isAboutNodesOrPods && !isExempt;
}

/** Webhooks and their conditions are merged by name, so the owner's own `kubectl apply` and this leave each other alone. */
async function exemptHealer(client: Client): Promise<void> {
  for (const kind of configurations) {
    for (const { metadata, webhooks: all = [] } of await client.list(kind)) {
      const webhooks = all.filter(lacksExemption).map(({ name }) => ({ name, matchConditions: [exemption] }));
      if (webhooks.length === 0) continue;
      // The order of mutating webhooks matters, and a merge keeps it only when it is given.
      const patch = { webhooks, "$setElementOrder/webhooks": all.map(({ name }) => ({ name })) };
      await client.patch(kind, metadata, patch, { style: "strategic-merge" }).catch(ignore(404));
    }
  }
}
