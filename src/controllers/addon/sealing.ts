// Seals the Secrets that add-ons put in system namespaces, where only their own pods need to open them.
import { isSystemNamespace, readableLabel } from "../../api/guardrails.js";
import { labels } from "../../api/names.js";
import { type SealKeys, type SealRole, sealRoles } from "../../bootstrap/seal.js";
import {
  defaultCertificateSecret,
  mayMembersRead,
  needsSealing,
  sealedSecret,
} from "../../bootstrap/sealed-secrets.js";
import { kindAndName } from "../../domain/manifests.js";
import type { Secret } from "../../kube/objects/kinds.js";
import { type KubeObject, namespacedName } from "../../kube/objects/objects.js";
import { isSecret, type Rendered } from "./render.js";
import { mounts, namespaceOf, podTemplate, usesOtherwise } from "./secret-uses.js";
import { withUnsealing } from "./unsealing-pods.js";

export interface Sealing {
  /** Missing until every node has its own. */
  keys?: SealKeys;
  /** The cluster takes no plain Secret in a system namespace. */
  sealedOnly?: boolean;
  installed: KubeObject[];
}

/** The API server or the kubelet reads what these hold. */
const unsealableTypes = /^(kubernetes\.io\/(docker|service-account-token)|bootstrap\.kubernetes\.io\/)/;

export function sealSecrets(addons: Rendered[], sealing: Sealing): Rendered[] {
  const all = addons.flatMap(({ objects }) => objects);
  const namespaces = [...all, ...sealing.installed].filter(({ kind }) => kind === "Namespace");
  const homeOf = (object: KubeObject): KubeObject => {
    const name = namespaceOf(object);
    return namespaces.find(({ metadata }) => metadata.name === name) ?? { metadata: { name } };
  };
  const isDue = (secret: Secret): boolean =>
    isSystemNamespace(homeOf(secret)) && !mayMembersRead(homeOf(secret)) && needsSealing(secret);

  return addons.map((addon) => {
    const { objects, unsealImage, isFrozen } = addon;
    const keys = isFrozen ? undefined : sealing.keys;
    const sealed = new Map<KubeObject, Secret>();
    const plainSecrets: string[] = [];
    for (const secret of (objects.filter(isSecret) as Secret[]).filter(isDue)) {
      const name = namespacedName({ ...secret.metadata, namespace: namespaceOf(secret) });
      const users = objects.filter((object) => mounts(object, secret));
      const obstacle = whyNotSealable(secret, users, all, homeOf(secret));
      if (name === namespacedName(defaultCertificateSecret) && users.length === 0) {
        // Until the cluster insists, the ingress agent seals it, once all of its pods can open it.
        if (keys && sealing.sealedOnly) sealed.set(secret, sealedSecret(keys, "ingress", secret));
      } else if (keys && unsealImage && !obstacle) sealed.set(secret, sealedSecret(keys, leastTrusted(users), secret));
      else if (sealing.sealedOnly) return { ...addon, objects: [], problem: refusal(name, obstacle) };
      else plainSecrets.push(name);
    }
    const secrets = [...sealed.values()];
    const rewritten = objects.map(
      (it) => sealed.get(it) ?? (unsealImage ? withUnsealing(it, secrets, unsealImage) : it),
    );
    return { ...addon, objects: rewritten, plainSecrets: plainSecrets.length > 0 ? plainSecrets : undefined };
  });
}

function refusal(secret: string, cause = "the cluster's machines or Sendan's own add-ons are out of date"): string {
  const wayOut = `Mount it only as a secret volume of the Addon's workloads, or label it ${readableLabel}`;
  return `owners could read the Secret ${secret}, and it cannot be sealed: ${cause}. ${wayOut}`;
}

/** `users` are the workloads of its own add-on that mount it, and `all` the objects of every add-on. */
function whyNotSealable(secret: Secret, users: KubeObject[], all: KubeObject[], home: KubeObject): string | undefined {
  if (unsealableTypes.test(secret.type ?? "")) return `Kubernetes reads those of type ${secret.type}`;
  if (secret.immutable) return "it is immutable";
  if (Object.keys(secret.data ?? {}).length === 0) return "it is empty, so something else would fill it in";
  const other = all.find((it) => usesOtherwise(it, secret) || (mounts(it, secret) && !users.includes(it)));
  if (other) return `${kindAndName(other)} needs it as it is`;
  if (users.length === 0) return "no pod mounts it, so it may be read through the API";
  const level = home.metadata.labels?.["pod-security.kubernetes.io/enforce"] ?? "privileged";
  return level === "privileged" ? undefined : `its namespace enforces ${level}, under which no pod can mount the keys`;
}

function leastTrusted(workloads: KubeObject[]): SealRole {
  const roles = workloads.map((workload) => {
    const selected = podTemplate(workload)?.spec?.nodeSelector?.[labels.role];
    return sealRoles.find((role) => role === selected) ?? "worker";
  });
  return sealRoles.findLast((role) => roles.includes(role)) ?? "worker";
}
