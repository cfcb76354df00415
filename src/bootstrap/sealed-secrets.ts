// Whole Secrets, sealed and opened. A value is sealed for its Secret's namespace and name, so a copy under another opens nowhere.
import { readableLabel, sealedLabel } from "../api/guardrails.js";
import type { Secret } from "../kube/objects/kinds.js";
import { type KubeObject, namespacedName } from "../kube/objects/objects.js";
import { isSealed, type SealKeys, type SealRole, seal, unseal } from "./seal.js";

/** The ingress serves it for names that have no certificate of their own. An administrator writes it. */
export const defaultCertificateSecret = { namespace: "kube-system", name: "default-certificate" };

/** `kubectl apply` copies the values into it. */
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration";

function mapValues({ data = {} }: Secret, map: (value: Buffer) => string | Buffer): Record<string, string> {
  const mapped = (text: string): string => Buffer.from(map(Buffer.from(text, "base64"))).toString("base64");
  return Object.fromEntries(Object.entries(data).map(([key, text]) => [key, mapped(text)]));
}

export function mayMembersRead({ metadata }: KubeObject): boolean {
  return metadata.labels?.[readableLabel] !== undefined;
}

/** Whether it holds something that members could use, and are not meant to. */
export function needsSealing(secret: Secret): boolean {
  const { metadata, data = {} } = secret;
  const isMarked = metadata.labels?.[sealedLabel] !== undefined && metadata.annotations?.[lastApplied] === undefined;
  return (
    !mayMembersRead(secret) && !(isMarked && Object.values(data).every((text) => isSealed(Buffer.from(text, "base64"))))
  );
}

/** Values that are sealed already stay as they are. */
export function sealedSecret(
  keys: SealKeys,
  role: SealRole,
  secret: Secret,
  purpose = namespacedName(secret.metadata),
): Secret {
  const { [lastApplied]: _, ...annotations } = secret.metadata.annotations ?? {};
  const labels = { ...secret.metadata.labels, [sealedLabel]: "true" };
  const data = mapValues(secret, (value) => (isSealed(value) ? value : seal(keys, role, purpose, value)));
  return { ...secret, metadata: { ...secret.metadata, labels, annotations }, data };
}

/** Values that are not sealed stay as they are. Throws if another does not open. */
export function openedSecret(keys: SealKeys, secret: Secret, purpose = namespacedName(secret.metadata)): Secret {
  return { ...secret, data: mapValues(secret, (value) => (isSealed(value) ? unseal(keys, purpose, value) : value)) };
}
