// What the authorizer, the admission policies and members' own webhooks must agree on, in CEL.
// Owners can hold any role, so nobody is told apart by their rights.
import { closedRanges } from "./dns.js";
import {
  adminAccount,
  builtInGroups,
  closedResources,
  kubeletClientName,
  privileged,
  readableLabel,
  sealedLabel,
  sealedPrefix,
  systemLabels,
  systemNames,
} from "./guardrails.js";
import { logMountsPatch } from "./log-mounts.js";

const list = (words: readonly string[]): string => `[${words.map((word) => `'${word}'`).join(", ")}]`;

export const systemNamespace = `'${systemNames.source}'`;

/** Kubernetes' components, nodes, the manager, and the accounts of namespaces whose names are the system's. */
export function isSystem(user: string, groups: string): string {
  const account = `${user}.matches('^system:serviceaccount:(kube|sendan)-')`;
  const person = `${user}.matches('^system:serviceaccount:sendan-(owners|viewers):')`;
  const component = `${user}.startsWith('system:') && ${user} != 'system:anonymous' || ${user} == '${kubeletClientName}'`;
  return `('system:masters' in ${groups} || (${user}.startsWith('system:serviceaccount:') ? ${account} && !${person} : ${component}))`;
}

const [user, groups] = ["request.userInfo.username", "request.userInfo.groups"];
const bySystem = isSystem(user, groups);
const adminUser = `system:serviceaccount:${adminAccount.namespace}:${adminAccount.name}`;
const byAdministrator = `(${user} == '${adminUser}' || 'system:masters' in ${groups})`;

/**
 * An account of a namespace that is the system's by a label, as the policy's parameter lists them. The authorizer sees no
 * labels, and lets members impersonate such an account. But only its own token gives the ID of a credential.
 */
const byLabelledAccount =
  "('authentication.kubernetes.io/credential-id' in request.userInfo.?extra.orValue({}) && " +
  `params.?subjects.orValue([]).exists(it, it.name in ${groups}))`;

/** Whether the namespace of this name is the system's, by its name or by that same list. */
const namesSystemNamespace = (name: string): string =>
  `(${name}.matches(${systemNamespace}) || params.?subjects.orValue([]).exists(one, one.name == 'system:serviceaccounts:' + ${name}))`;

const [group, resource] = ["request.resource.group", "request.resource.resource"];
const [namespace, subresource] = ["request.?namespace.orValue('')", "request.?subResource.orValue('')"];
const isCustom = `!${group}.matches('${builtInGroups.source}')`;

/** Members can only give rights. So they can close more of these resources to themselves, and open none. */
const { account, verb } = closedResources;
const isClosed =
  `authorizer.serviceAccount('${account.namespace}', '${account.name}')` +
  `.group(${group}).resource(${resource}).check('${verb}').allowed()`;

const touchesSystem =
  `(${namespace}.matches(${systemNamespace}) || ${resource} == 'namespaces' && request.?name.orValue('').matches(${systemNamespace}) || ` +
  `[object, oldObject].exists(it, it != null && has(it.metadata) && it.metadata.?labels.orValue({}).exists(key, key in ${list(systemLabels)})))`;

/** Kubernetes' controllers make pods and the like for members. What comes of that is checked whoever asks. */
const forWorkload =
  `(${user}.startsWith('system:serviceaccount:kube-system:') && ${user} != '${adminUser}' && ${namespace} != '' && ` +
  `request.operation in ['CREATE', 'UPDATE'] && ${subresource} == '' && ${group} in ['', 'apps', 'batch'] && ` +
  `!(${resource} in ['endpoints', 'events', 'namespaces']))`;

const harmless = list(["namespaces", "customresourcedefinitions", "clusterroles", "clusterrolebindings"]);
const byDrain = `${subresource} == 'eviction' && ${user} == 'sendan-manager'`;

/** The name of the match condition that members' webhooks and admission policies are given. */
export const confinementName = "sendan.dev/members-only";

/**
 * When a member's webhook is called. It could rewrite the request, so that is never one which the guardrails trust. The
 * policies put this between double quotes, so it holds none.
 */
const webhookConfinement =
  `!${touchesSystem} && (${isCustom} ? !${isClosed} : ${bySystem} ? ${forWorkload} || ${byDrain} : ` +
  `${group} != 'authentication.k8s.io' && (${namespace} != '' || ${resource} in ${harmless}))`;

/** When a member's admission policy is asked. It can only refuse, so this just keeps it out of the system's way. */
export const policyConfinement = `!${bySystem} || ${user} == '${adminUser}' || !${touchesSystem} && (${isCustom} || ${forWorkload})`;

/** The match expressions of a namespaceSelector that leaves out what is the system's by a label. */
export const membersNamespaces = [
  ...systemLabels.map((key) => ({ key, operator: "DoesNotExist" })),
  { key: privileged.label, operator: "NotIn", values: [privileged.value] },
];

/**
 * Whether the API server may call the Service `it` for a member. It would call `default/kubernetes` with its own
 * credentials, at any path.
 */
const isMembersService = `(!${namesSystemNamespace("it.namespace")} && !(it.namespace == 'default' && it.name == 'kubernetes'))`;

/** The way out for a pod that enters its node. */
export const elsewhere =
  "An administrator can run it as an Addon. If it is node-exporter, leave it out (in a chart, nodeExporter.enabled=false): kubelets serve the metrics of their nodes.";

/** CEL wants the values of a map to be of one type. */
function dynamicMap(fields: object): string {
  return `{${Object.entries(fields).map(([name, value]) => `'${name}': dyn(${JSON.stringify(value)})`)}}`;
}

/** The `values` of the guardrails' Addons. */
export const guardrailValues = {
  systemNamespace,
  systemLabels: list(systemLabels),
  bySystem,
  byAdministrator,
  byMember: `!${bySystem} && !${byLabelledAccount}`,
  builtInGroups: `'${builtInGroups.source}'`,
  isCustom,
  isClosed,
  confinementName,
  webhookConfinement,
  membersNamespaces: `[${membersNamespaces.map(dynamicMap)}]`,
  sharedInKubeSystem: list(["endpoints", "endpointslices", "leases", "rolebindings", "roles", "services"]),
  closedRanges: list(closedRanges),
  isMembersService,
  isSystemVolume: namesSystemNamespace("it.spec.?claimRef.?namespace.orValue('')"),
  elsewhere,
  logMountsPatch,
  sealedLabel,
  sealedBase64: btoa(sealedPrefix),
  readableLabel,
};
