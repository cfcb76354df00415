import { definitionOf, resources } from "../../api/crds.js";
import { group, systemNamespace } from "../../api/names.js";
import { memberRoles } from "../../api/tenant.js";
import { clusterRoleOf, rbac } from "../../controllers/tenant/access.js";
import { type Client, pathOf } from "../../kube/client/client.js";
import { ignore } from "../../kube/client/transport.js";
import type { Conditions } from "../../kube/objects/conditions.js";
import { clusterWide } from "../../kube/objects/kinds.js";
import type { Kind, KubeObject } from "../../kube/objects/objects.js";
import { waitFor } from "../../time.js";
import { mayGiveHostAway } from "../admission/hosts.js";
import { removesIrreplaceable } from "../admission/irreplaceable.js";
import { storageAdministratorRole } from "../admission/storage.js";
import { accessPolicies, confinementOf } from "./access-policies.js";
import { memberRoleObjects } from "./roles.js";

type Manifest = KubeObject & Record<string, unknown>;

/** Whom a role is given to. */
export type Subject = { kind: "User"; name: string } | { kind: "ServiceAccount"; name: string; namespace: string };

/**
 * Where the API server finds the controllers' `/validate`, and the authority, as PEM, that signed their certificate.
 * Pods fill in the authority and the path themselves.
 */
export type WebhookTarget = { ca?: string } & ({ url: string } | { service: { name: string; namespace: string } });

/** The most that Kubernetes allows, since a burst of applies takes turns at the quota. */
export const webhookTimeoutSeconds = 30;

const controllersRole = "sendan-controllers";
const everyVerb = ["get", "list", "watch", "create", "update", "patch", "delete"];

const Definitions = clusterWide<KubeObject & { status?: Conditions }>(
  "apiextensions.k8s.io/v1",
  "CustomResourceDefinition",
);

/** Sendan's kinds, the policies that they are not safe without, and the namespace of its secrets. */
export function apiObjects(): KubeObject[] {
  return [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: systemNamespace } },
    ...accessPolicies(),
    ...resources.map(definitionOf),
  ];
}

/** All that the controllers may do, and the roles that they give to members. They can read no tenant's Secrets. */
export function accessObjects(controllers: Subject): Manifest[] {
  const everywhere = { name: controllersRole };
  const atHome = { name: controllersRole, namespace: systemNamespace };
  return [
    {
      apiVersion: `${rbac}/v1`,
      kind: "ClusterRole",
      metadata: everywhere,
      rules: [
        { apiGroups: [group], resources: ["*"], verbs: everyVerb },
        { apiGroups: [""], resources: ["events"], verbs: ["create"] },
        // To learn who asks for their metrics.
        { apiGroups: ["authentication.k8s.io"], resources: ["tokenreviews"], verbs: ["create"] },
        { apiGroups: ["authorization.k8s.io"], resources: ["subjectaccessreviews"], verbs: ["create"] },
        { apiGroups: [""], resources: ["namespaces"], verbs: ["get", "list", "watch", "create", "delete"] },
        // The API server lets them grant only what they hold themselves, and these two roles.
        { apiGroups: [rbac], resources: ["rolebindings", "clusterroles", "clusterrolebindings"], verbs: everyVerb },
        {
          apiGroups: [rbac],
          resources: ["clusterroles"],
          resourceNames: memberRoles.map(clusterRoleOf),
          verbs: ["bind"],
        },
      ],
    },
    {
      apiVersion: `${rbac}/v1`,
      kind: "Role",
      metadata: atHome,
      rules: [
        { apiGroups: [""], resources: ["secrets", "configmaps"], verbs: everyVerb },
        { apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["get", "create", "update"] },
      ],
    },
    binding(everywhere, controllersRole, controllers),
    binding(atHome, controllersRole, controllers),
    priorityObject(controllers),
    ...confinementOf(usernameOf(controllers)).map((object) => ({ ...object })),
    ...memberRoleObjects(),
    { ...storageAdministratorRole },
  ];
}

function usernameOf(subject: Subject): string {
  return subject.kind === "User" ? subject.name : `system:serviceaccount:${subject.namespace}:${subject.name}`;
}

/**
 * A write holds one of its sender's seats in the API server while the webhook judges it. If the webhook's own calls
 * queued for the same seats, a burst of writes would wait on itself.
 */
function priorityObject({ kind, ...who }: Subject): Manifest {
  const everything = { verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true };
  const subjects = [{ kind, [kind === "User" ? "user" : "serviceAccount"]: who }];
  return {
    apiVersion: "flowcontrol.apiserver.k8s.io/v1",
    kind: "FlowSchema",
    metadata: { name: controllersRole },
    spec: {
      priorityLevelConfiguration: { name: "workload-high" },
      matchingPrecedence: 1000,
      distinguisherMethod: { type: "ByNamespace" },
      rules: [{ subjects, resourceRules: [everything] }],
    },
  };
}

/** Gives a subject a Role in the binding's namespace or, if it has none, a ClusterRole. */
export function binding(metadata: KubeObject["metadata"], role: string, subject: Subject): Manifest {
  const kind = metadata.namespace ? "Role" : "ClusterRole";
  return {
    apiVersion: `${rbac}/v1`,
    kind: `${kind}Binding`,
    metadata,
    roleRef: { apiGroup: rbac, kind, name: role },
    subjects: [subject],
  };
}

/** Whoever may write an object's status has nothing to gain from its other fields. */
const isAdministrator = `authorizer.group('${group}').resource(request.resource.resource).subresource('status').namespace(request.namespace).check('patch').allowed()`;

/** Has the controllers check what a schema cannot, such as a Provider's versions or a Tenant's quota. */
export function webhookObjects({ ca, ...target }: WebhookTarget): Manifest[] {
  const webhook = (name: string, path: string, rules: object[], expression: string): object => ({
    name: `${name}.${group}`,
    clientConfig: {
      ...("url" in target ? { url: target.url + path } : target),
      caBundle: ca && Buffer.from(ca).toString("base64"),
    },
    rules,
    matchConditions: [{ name, expression }],
    failurePolicy: "Fail",
    // It reserves quota.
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
    // No request that reserves quota matches two of them.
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

/** Applies `apiObjects`, and waits until the server serves the kinds. */
export async function installApi(client: Client): Promise<void> {
  await applyAll(client, apiObjects());
  for (const resource of resources) {
    const name = `${resource.plural}.${group}`;
    await waitFor(`the kind ${resource.kind} to be served`, async () => {
      const conditions = (await client.get(Definitions, { name }))?.status?.conditions;
      const established = conditions?.some(({ type, status }) => type === "Established" && status === "True");
      return established && client.discover(resource);
    });
  }
  await Promise.all(resources.map((resource) => openStorage(client, resource)));
}

/**
 * An API server connects to etcd for a custom kind at that kind's first request. In Kubernetes 1.34, that request is
 * now and then stranded for 40 s or more while later ones are answered (a bug of grpc-go before 1.77). So the first
 * request is this one, which can be given up, and not a user's write.
 */
async function openStorage(client: Client, kind: Kind): Promise<void> {
  const path = pathOf(kind, { namespace: systemNamespace, name: "none" });
  await waitFor(`the storage of ${kind.plural}`, async () => {
    await client.text({ path, timeoutMs: 3000 }).catch(ignore(404));
    return true;
  });
}

export async function applyAll(client: Client, objects: KubeObject[]): Promise<void> {
  await Promise.all(objects.map((object) => client.applyAny(object)));
}
