// The certificate with which an agent serves the API server. Its pods share it through a Secret.

import { X509Certificate } from "node:crypto";
import { createSecureContext } from "node:tls";
import type { Client } from "../kube/client/client.js";
import { type Secret, Secrets, secretText } from "../kube/objects/kinds.js";

export interface Identity {
  ca: string;
  cert: string;
  key: string;
}

const lifetimeMs = 10 * 365 * 86_400_000;

/** Undefined if the Secret is empty or damaged, or if its certificate is in its last year. */
export function identityIn(secret: Secret, host: string, now: number): Identity | undefined {
  const { ca = "", cert = "", key = "" } = secretText(secret);
  try {
    const certificate = new X509Certificate(cert);
    createSecureContext({ cert, key });
    const isSound = key && certificate.checkHost(host) && certificate.verify(new X509Certificate(ca).publicKey);
    return isSound && Date.parse(certificate.validTo) - now > lifetimeMs / 10 ? { ca, cert, key } : undefined;
  } catch {
    return undefined;
  }
}

/** Fails with 409 if another pod was first. The authority's key is thrown away, so it signs nothing else. */
export async function renewIdentity(client: Client, { metadata }: Secret, host: string): Promise<Secret> {
  const { createAuthority, issue } = await import("../bootstrap/pki.js");
  const authority = await createAuthority(`Sendan ${metadata.name}`, lifetimeMs);
  const pair = await issue(authority, { commonName: host, hosts: [host], usages: ["server"], lifetimeMs });
  const stringData = { ca: authority.cert, ...pair };
  return client.patch(Secrets, metadata, { metadata: { resourceVersion: metadata.resourceVersion }, stringData });
}
