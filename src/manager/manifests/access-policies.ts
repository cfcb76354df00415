// What the manager's own API server checks about access to clusters. It needs no controller to be running.
import { annotations, group, systemNamespace } from "../../api/names.js";
import { memberRoles } from "../../api/tenant.js";
import { clusterRoleName, readerPrefix, tenantLabel } from "../../domain/tenant-access.js";
import { firstCreated, type KubeObject } from "../../kube/objects/objects.js";
import { rbac } from "../../kube/objects/rbac.js";

/** Whoever can read clusters' keys counts as an administrator: they could already enter any cluster. */
const isAdministrator = `authorizer.group('').resource('secrets').namespace('${systemNamespace}').check('get').allowed()`;

const isUndeleted = `'${annotations.undelete}' in object.metadata.?annotations.orValue({})`;

export function accessPolicies(): KubeObject[] {
  return [
    ...policy(
      "sendan-access-requests",
      { resources: ["accessrequests"], operations: ["CREATE"] },
      {
        "spec.username: must be your own name. See: kubectl auth whoami":
          "object.spec.username == request.userInfo.username",
        "spec.groups: must be your own groups. See: kubectl auth whoami":
          "sets.contains(request.userInfo.groups, object.spec.?groups.orValue([]))",
        [`metadata: a request takes no finalizer and no ${firstCreated}. Leave them out`]: `!has(object.metadata.finalizers) && !(has(object.metadata.annotations) && '${firstCreated}' in object.metadata.annotations)`,
        "spec.administrator: you are not an administrator. Leave it out": `!object.spec.?administrator.orValue(false) || ${isAdministrator}`,
      },
    ),
    // An API server calls its issuer from the cloud's inner network, and admits whomever that vouches for. The webhook
    // sees to it that a cluster is undeleted with no other issuer than it had.
    ...policy(
      "sendan-oidc",
      { resources: ["clusters"], operations: ["CREATE", "UPDATE"] },
      {
        "spec.oidc: only an administrator sets or changes it. Ask one": `!has(object.spec.oidc) || (oldObject == null ? ${isUndeleted} : oldObject.spec.?oidc == object.spec.?oidc) || ${isAdministrator}`,
      },
    ),
  ];
}

/**
 * The controllers must write namespaces and RBAC objects for Tenants, and RBAC cannot limit a right to some objects of a
 * kind. This policy does.
 */
export function controllerConfinement(username: string): KubeObject[] {
  const name = "(oldObject != null ? oldObject : object).metadata.name";
  const bindings = JSON.stringify(memberRoles.map(clusterRoleName));
  const rule = {
    apiGroups: ["", rbac],
    resources: ["namespaces", "rolebindings", "clusterroles", "clusterrolebindings"],
    operations: ["CREATE", "UPDATE", "DELETE"],
  };
  const isOwn = [
    `request.kind.kind == 'Namespace' ? oldObject == null || '${tenantLabel}' in oldObject.metadata.?labels.orValue({})`,
    `request.kind.kind == 'RoleBinding' ? ${name} in ${bindings}`,
    `${name}.startsWith('${readerPrefix}')`,
  ].join(" : ");
  const demands = { "Sendan's controllers may change only what they make for Tenants": isOwn };
  return policy("sendan-controllers", rule, demands, `request.userInfo.username == '${username}'`);
}

/** `demands` maps each refusal message to the expression that must hold. `only` limits the requests that it checks. */
function policy(
  name: string,
  rule: object,
  demands: Record<string, string>,
  only?: string,
): (KubeObject & { spec: object })[] {
  const common = { apiVersion: "admissionregistration.k8s.io/v1", metadata: { name } };
  const spec = {
    matchConstraints: { resourceRules: [{ apiGroups: [group], apiVersions: ["*"], ...rule }] },
    matchConditions: only && [{ name: "only", expression: only }],
    validations: Object.entries(demands).map(([message, expression]) => ({ expression, message, reason: "Forbidden" })),
  };
  return [
    { ...common, kind: "ValidatingAdmissionPolicy", spec },
    { ...common, kind: "ValidatingAdmissionPolicyBinding", spec: { policyName: name, validationActions: ["Deny"] } },
  ];
}
