// A policy that is applied takes a moment to come into force. These ask the API server itself, by dry runs as an owner.
import { confinementName } from "../../api/guardrail-expressions.js";
import { lastPolicy, memberAccount } from "../../api/guardrails.js";
import { type Client, pathOf } from "../../kube/client/client.js";
import { hasCode } from "../../kube/client/transport.js";
import { ConfigMaps } from "../../kube/objects/kinds.js";

const { namespace, name } = memberAccount("guardrails test", "owner");
const owner = `system:serviceaccount:${namespace}:${name}`;
const metadata = { generateName: "guardrails-test-" };

/** The answer, or the words of a refusal. */
function tryAsOwner(client: Client, path: string, body: object): Promise<string> {
  const headers = { "impersonate-user": owner };
  return client.text({ method: "POST", path, query: { dryRun: "All" }, headers, body }).catch((error) => {
    if (hasCode(error, 403)) return error.message;
    throw error;
  });
}

export async function isGuarded(client: Client): Promise<boolean> {
  const answer = await tryAsOwner(client, pathOf(ConfigMaps, { namespace: "kube-system" }), { metadata });
  return answer.includes(`ValidatingAdmissionPolicy '${lastPolicy}'`);
}

export async function isFullyGuarded(client: Client): Promise<boolean> {
  const clientConfig = { service: { namespace: "default", name: "webhook" } };
  const webhook = { name: "test.sendan.dev", clientConfig, sideEffects: "None", admissionReviewVersions: ["v1"] };
  const resourceAttributes = { verb: "impersonate", resource: "groups", name: "system:masters" };
  const [stored, review] = await Promise.all([
    tryAsOwner(client, "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", {
      metadata,
      webhooks: [webhook],
    }),
    client.json<{ status: { denied?: boolean } }>({
      method: "POST",
      path: "/apis/authorization.k8s.io/v1/subjectaccessreviews",
      body: { spec: { user: owner, groups: ["system:authenticated"], resourceAttributes } },
    }),
  ]);
  return stored.includes(confinementName) && review.status.denied === true && isGuarded(client);
}
