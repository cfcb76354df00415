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

/** The authority is made for this certificate and its key is thrown away, so it signs nothing else. */
export async function selfIssued(authorityName: string, commonName: string, hosts: string[]): Promise<Identity> {
  const { createAuthority, issue } = await import("../bootstrap/pki.js");
  const authority = await createAuthority(authorityName, lifetimeMs);
  return { ca: authority.cert, ...(await issue(authority, { commonName, hosts, usages: ["server"], lifetimeMs })) };
}

/** Fails with 409 if another pod was first. */
export async function renewIdentity(client: Client, { metadata }: Secret, host: string): Promise<Secret> {
  const stringData = { ...(await selfIssued(`Sendan ${metadata.name}`, host, [host])) };
  return client.patch(Secrets, metadata, { metadata: { resourceVersion: metadata.resourceVersion }, stringData });
}
