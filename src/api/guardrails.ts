// The names that addons/guardrails.yaml and the controllers agree on.
import { createHash } from "node:crypto";
import type { KubeObject, Ref } from "../kube/objects/objects.js";
import { group, labels } from "./names.js";
import type { MemberRole } from "./tenant.js";

/** In a user cluster, marks what members may not change, though no Addon holds it. Its value does not matter. */
export const systemLabel = `${group}/system`;

/** On the accounts and grants that the members controller keeps. */
export const membersLabels = { [systemLabel]: "members" };

/** Whose token is in the administrator's kubeconfig. */
export const adminAccount = { namespace: "kube-system", name: "sendan-admin" };

/** Whom kubelets see when the API server asks for logs or a shell. */
export const kubeletClientName = "kube-apiserver-kubelet-client";

export const guardrailsAddon = "guardrails";

/** The guardrails that change what members write. They need `guardedRevision`. */
export const rewritesAddon = "guardrails-rewrites";

/** From this revision on, API servers have the authorizer, and nodes the keys for what is sealed. */
export const guardedRevision = 2;

export const systemNames = /^(kube|sendan)-/;
export const systemLabels = [labels.addon, systemLabel];

/** Only an administrator sets it. Members must not enter privileged pods, so it makes the namespace the system's. */
export const privileged = { label: "pod-security.kubernetes.io/enforce", value: "privileged" };

const kubernetesGroups = [
  ...["admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization", "certificates"],
  ...["coordination", "discovery", "events", "flowcontrol[.]apiserver", "internal[.]apiserver", "metrics"],
  ...["networking", "node", "rbac[.]authorization", "resource", "scheduling", "(snapshot[.])?storage"],
];

/** The API groups that Kubernetes or Sendan serves. */
export const builtInGroups = new RegExp(`^([a-z]*|(${kubernetesGroups.join("|")})[.]k8s[.]io|(.*[.])?sendan[.]dev)$`);

/** The custom resources that members may not write are those on which this account, which is nobody's, has this verb. */
export const closedResources = { account: { namespace: "sendan-closed", name: "nobody" }, verb: "closed" };

/** The policy that comes into force last. */
export const lastPolicy = "sendan-members";

/** On a Secret of a system namespace: each of its values is sealed, and so starts with `sealedPrefix`. */
export const sealedLabel = `${group}/sealed`;

/** Its length is a multiple of three, so that its base64 is a prefix too. */
export const sealedPrefix = "sendan-sealed1:";

/** On a Secret of a system namespace, or on that namespace: an administrator lets members read it as it is. */
export const readableLabel = `${group}/members-may-read`;

export function isManaged({ metadata }: KubeObject): boolean {
  return systemLabels.some((label) => metadata.labels?.[label] !== undefined);
}

/** Its Secrets are not for members to read. */
export function holdsSystemSecrets(namespace: KubeObject): boolean {
  return systemNames.test(namespace.metadata.name) || isManaged(namespace);
}

export function isSystemNamespace(namespace: KubeObject): boolean {
  return holdsSystemSecrets(namespace) || namespace.metadata.labels?.[privileged.label] === privileged.value;
}

/** A ServiceAccount has a role by being in this namespace. */
export function namespaceOfRole(role: MemberRole): string {
  return `sendan-${role}s`;
}

/**
 * The ServiceAccount that stands for a person, and names them in the audit log. A name that cannot be an account's is
 * spelled as nearly as may be, with a dot and a digest, so that no two people share one.
 */
export function memberAccount(username: string, role: MemberRole): Ref {
  const words = username.toLowerCase().match(/[a-z0-9]+/g) ?? ["someone"];
  const spelled = words.join("-").slice(0, 63).replace(/-$/, "");
  const digest = createHash("sha256").update(username).digest("hex").slice(0, 16);
  const isFree = spelled === username && username !== "default";
  return { namespace: namespaceOfRole(role), name: isFree ? username : `${spelled}.${digest}` };
}
