// What members are refused whatever their roles, where admission is not asked or could be switched off.
// Kubernetes cannot deny by an expression alone. So each rule picks the requests that go to a webhook, which answers every
// one of them with the same "no, because". No other request goes there, and one that gets no answer fails.
import { isSystem, systemNamespace } from "../api/guardrail-expressions.js";
import { kubeletClientName } from "../api/guardrails.js";
import type { Policy } from "./api-policies.js";
import { type Files, flags, service } from "./boot.js";
import { ports } from "./ports.js";

export const refusalsAddress = `127.0.0.1:${ports.refusals}`;

/** In `when`, `it` is the request's resource attributes. */
const rules: Record<string, { when: string[]; reason: string }> = {
  impersonation: {
    when: [
      "it.verb.startsWith('impersonate')",
      [
        `!(it.resource == 'users' && (it.name == 'system:anonymous' || !it.name.startsWith('system:') && it.name != '${kubeletClientName}')`,
        `it.resource == 'serviceaccounts' && !it.namespace.matches(${systemNamespace})`,
        "it.resource == 'groups' && (!it.name.startsWith('system:') || it.name.matches('^system:((un)?authenticated$|serviceaccounts)'))",
        "it.resource == 'userextras' && !it.subresource.startsWith('authentication.kubernetes.io/')",
        "it.resource == 'uids')",
      ].join(" || "),
    ],
    reason: "members cannot pass for Kubernetes' components, nodes, system accounts or each other",
  },
  nodes: {
    when: [
      "it.group == '' && it.resource == 'nodes'",
      "!(it.subresource in ['', 'status', 'metrics', 'stats', 'pods', 'healthz'])",
    ],
    reason:
      "a kubelet's API leads onto its node. For metrics, call the kubelet's port 10250 with the right to nodes/metrics",
  },
  credentials: {
    when: [
      `it.group == '' && it.namespace.matches(${systemNamespace})`,
      "it.resource == 'secrets' || it.resource == 'serviceaccounts' && it.subresource == 'token'",
    ],
    reason: "the Secrets and tokens of a system namespace are for administrators",
  },
  admission: {
    when: [
      "it.group == 'admissionregistration.k8s.io' && !(it.verb in ['get', 'list', 'watch'])",
      "it.name.startsWith('sendan-') || it.verb == 'deletecollection' || it.resource.startsWith('mutatingadmissionpolic')",
    ],
    reason:
      "what is named sendan-* guards the nodes, and a mutating policy could rewrite the system. Name objects of your own one by one, and mutate by a webhook",
  },
};

const pathOf = (rule: string): string => `/refusals/${rule}.json`;

/** What the webhook answers, by the path that is called. */
export const refusals: Record<string, string> = Object.fromEntries(
  Object.entries(rules).map(([rule, { reason }]) => [
    pathOf(rule),
    JSON.stringify({
      apiVersion: "authorization.k8s.io/v1",
      kind: "SubjectAccessReview",
      status: { allowed: false, denied: true, reason },
    }),
  ]),
);

/** The API server's authorizers: nodes, then the refusals, then roles. */
export function authorization(folder: string): Policy {
  const path = `${folder}/authorization.json`;
  const kubeconfigPath = (rule: string): string => `${folder}/refuse-${rule}.kubeconfig`;
  const kubeconfig = (rule: string): object => ({
    clusters: [{ name: rule, cluster: { server: `http://${refusalsAddress}${pathOf(rule)}` } }],
    contexts: [{ name: rule, context: { cluster: rule } }],
    "current-context": rule,
  });
  const webhooks = Object.entries(rules).map(([rule, { when }]) => ({
    type: "Webhook",
    name: `sendan-${rule}`,
    webhook: {
      timeout: "3s",
      failurePolicy: "Deny",
      subjectAccessReviewVersion: "v1",
      matchConditionSubjectAccessReviewVersion: "v1",
      connectionInfo: { type: "KubeConfigFile", kubeConfigFile: kubeconfigPath(rule) },
      matchConditions: [
        {
          expression: [
            "has(request.resourceAttributes)",
            ...when.map((condition) => `(${condition.replace(/\bit\./g, "request.resourceAttributes.")})`),
            `!${isSystem("request.user", "request.groups")}`,
          ].join(" && "),
        },
      ],
    },
  }));
  const authorizers = [{ type: "Node", name: "node" }, ...webhooks, { type: "RBAC", name: "rbac" }];
  const configuration = { apiVersion: "apiserver.config.k8s.io/v1", kind: "AuthorizationConfiguration", authorizers };
  const kubeconfigs = Object.keys(rules).map((rule) => [kubeconfigPath(rule), JSON.stringify(kubeconfig(rule))]);
  return {
    files: { [path]: JSON.stringify(configuration), ...Object.fromEntries(kubeconfigs) },
    flags: { "authorization-config": path },
  };
}

/** On a machine, kubectl's file server is the webhook: every image has it. Its proxy is shut. */
export function refusalsService(folder: string): Files {
  const www = { www: `${folder}/refusals/`, "www-prefix": "/refusals/" };
  const settings = { address: "127.0.0.1", port: ports.refusals, "reject-paths": ".*", ...www };
  return {
    ...Object.fromEntries(Object.entries(refusals).map(([path, answer]) => [folder + path, answer])),
    ...service("refusals", { description: "Why members are refused", run: ["kubectl", "proxy", ...flags(settings)] }),
  };
}
