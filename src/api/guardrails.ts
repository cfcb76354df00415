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

export const guardrailsAddon = "guardrails";

/** The policy that comes into force last. */
export const lastPolicy = "sendan-members";

/** On a Secret of a system namespace: each of its values is sealed, and so starts with `sealedPrefix`. */
export const sealedLabel = `${group}/sealed`;

/** Its length is a multiple of three, so that its base64 is a prefix too. */
export const sealedPrefix = "sendan-sealed1:";

/** On a Secret of a system namespace, or on that namespace: an administrator lets members read it as it is. */
export const readableLabel = `${group}/members-may-read`;

export function isManaged({ metadata }: KubeObject): boolean {
  return [labels.addon, systemLabel].some((label) => metadata.labels?.[label] !== undefined);
}

export function isSystemNamespace(namespace: KubeObject): boolean {
  return /^(kube|sendan)-/.test(namespace.metadata.name) || isManaged(namespace);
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
