import { group, systemNamespace } from "../../api/names.js";
import type { AnyObject } from "../../kube/objects/objects.js";
import { mayGiveHostAway } from "../admission/hosts.js";
import { removesIrreplaceable } from "../admission/irreplaceable.js";

/**
 * Where the API server finds the controllers' `/validate`, and the authority, as PEM, that signed their certificate.
 * Pods fill in the authority and the path themselves.
 */
export type WebhookTarget = { ca?: string } & ({ url: string } | { service: { name: string; namespace: string } });

/** The most that Kubernetes allows, since a burst of writes queues for its Tenant's quota. */
export const webhookTimeoutSeconds = 30;

/** Whoever may write an object's status counts as an administrator: they could already do anything to it. */
const isAdministrator = `authorizer.group('${group}').resource(request.resource.resource).subresource('status').namespace(request.namespace).check('patch').allowed()`;

/** Has the controllers check what a schema cannot, such as a Provider's versions or a Tenant's quota. */
export function webhookObjects({ ca, ...target }: WebhookTarget): AnyObject[] {
  const webhook = (name: string, path: string, rules: object[], expression: string): object => ({
    name: `${name}.${group}`,
    clientConfig: {
      ...("url" in target ? { url: target.url + path } : target),
      caBundle: ca && Buffer.from(ca).toString("base64"),
    },
    rules,
    matchConditions: [{ name, expression }],
    failurePolicy: "Fail",
    // The side effect is that it reserves quota.
    sideEffects: "NoneOnDryRun",
    admissionReviewVersions: ["v1"],
    timeoutSeconds: webhookTimeoutSeconds,
  });
  const rule = (apiGroup: string, resources: string[], operations: string[]): object => ({
    apiGroups: [apiGroup],
    apiVersions: ["v1"],
    resources,
    operations,
  });
  const changes = (field: string): string =>
    `has(object.spec.${field}) && has(oldObject.spec.${field}) && object.spec.${field} != oldObject.spec.${field}`;
  const validating = {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "ValidatingWebhookConfiguration",
    metadata: { name: "sendan" },
    // A request that reserves quota must match only one of these, or it would reserve twice.
    webhooks: [
      webhook(
        "clusters",
        "",
        [
          rule(group, ["clusters"], ["CREATE", "UPDATE", "DELETE"]),
          rule(group, ["tenants"], ["DELETE"]),
          // Deleting a namespace would take a protected cluster's backups and pools, though not the Cluster.
          rule("", ["namespaces"], ["DELETE"]),
        ],
        // An administrator can then change labels and finalizers while the controllers are down.
        `request.operation == 'DELETE' || (request.operation == 'CREATE' || object.spec != oldObject.spec) && ${isAdministrator}`,
      ),
      webhook(
        "members",
        "/member",
        [rule(group, ["clusters", "backups"], ["CREATE", "UPDATE"])],
        `!${isAdministrator}`,
      ),
      webhook(
        "storage",
        "",
        [rule(group, ["storagetenants", "providers"], ["UPDATE"])],
        `request.kind.kind == 'StorageTenant' ? object.spec != oldObject.spec : ${changes("storage")} || ${changes("openstack")}`,
      ),
      webhook(
        "hosts",
        "",
        [rule(group, ["providers"], ["CREATE", "UPDATE"]), rule(group, ["tenants"], ["CREATE"])],
        mayGiveHostAway,
      ),
      {
        ...webhook(
          "irreplaceable",
          "",
          [
            rule("", ["secrets", "configmaps"], ["UPDATE", "DELETE"]),
            rule("apiextensions.k8s.io", ["customresourcedefinitions"], ["DELETE"]),
            rule(group, ["addons"], ["DELETE"]),
          ],
          removesIrreplaceable,
        ),
        namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": systemNamespace } },
      },
    ],
  };
  return [validating];
}
