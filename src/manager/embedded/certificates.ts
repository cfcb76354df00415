import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import {
  type CertificateRequest,
  createAuthority,
  expiryOf,
  issue,
  type KeyPair,
  renewalTime,
} from "../../bootstrap/pki.js";
import { parseDuration } from "../../time.js";
import { adminUser, controllersUser } from "../manifests/identities.js";
import { apiHosts } from "./api-access.js";
import type { Keys } from "./keys.js";
import { type AuthorityName, certFile, type HolderName, keyFile, type ManagerState } from "./state.js";
import { writePrivate } from "./stored.js";

/** etcd and the Kubernetes programs read an authority only when they start, so it must outlast any run of theirs. */
const authorityLifetimeMs = parseDuration("3650d");

const hosts = ["127.0.0.1", "localhost"];

const holders: Record<AuthorityName, Partial<Record<HolderName, Omit<CertificateRequest, "lifetimeMs">>>> = {
  "etcd-ca": {
    // etcd's HTTP gateway is a client of etcd itself.
    etcd: { commonName: "etcd", hosts, usages: ["server", "client"] },
    "etcd-client": { commonName: "etcd-client", usages: ["client"] },
  },
  ca: {
    "kube-apiserver": { commonName: "kube-apiserver", usages: ["server"] },
    webhook: { commonName: "sendan-webhook", hosts, usages: ["server"] },
    admin: { commonName: adminUser, organization: "system:masters", usages: ["client"] },
    controllers: { commonName: controllersUser, usages: ["client"] },
  },
};

/** A certificate that outlasts its lifetime is due too: the lifetime was shortened, or the clock was set back. */
export function isDue(expiry: number, lifetimeMs: number, now: number): boolean {
  return now >= renewalTime(expiry, lifetimeMs) || expiry > now + lifetimeMs;
}

/**
 * Writes each certificate that is missing, damaged, due or short of a name, and returns their names. A renewal keeps the key, so
 * it changes one file, and no reader can catch a certificate beside the wrong key.
 */
export async function renewCertificates(state: ManagerState, keys: Keys, lifetimeMs: number): Promise<string[]> {
  const renewed: string[] = [];
  for (const name of ["etcd-ca", "ca"] as const) {
    const key = keys.authorities[name];
    let authority = readValidPair(() => ({ cert: readFileSync(certFile(state, name), "utf8"), key }));
    if (!authority || isDue(expiryOf(authority.cert), authorityLifetimeMs, Date.now())) {
      authority = await createAuthority(`sendan-manager-${name}`, authorityLifetimeMs, key);
      await writePrivate(certFile(state, name), authority.cert);
      renewed.push(name);
    }
    for (const [holder, fixed] of Object.entries(holders[name])) {
      const request = { ...fixed, ...(holder === "kube-apiserver" && { hosts: apiHosts(state) }), lifetimeMs };
      if (await renewHolder(state, holder as HolderName, authority, request)) renewed.push(holder);
    }
  }
  return renewed;
}

async function renewHolder(
  state: ManagerState,
  name: HolderName,
  authority: KeyPair,
  request: CertificateRequest,
): Promise<boolean> {
  const read = () => ({
    cert: readFileSync(certFile(state, name), "utf8"),
    key: readFileSync(keyFile(state, name), "utf8"),
  });
  const held = readValidPair(read, authority);
  if (held && covers(held.cert, request.hosts) && !isDue(expiryOf(held.cert), request.lifetimeMs, Date.now()))
    return false;
  const { cert, key } = await issue(authority, request, held?.key);
  if (!held) await writePrivate(keyFile(state, name), key);
  await writePrivate(certFile(state, name), cert);
  return true;
}

function covers(cert: string, names: string[] = []): boolean {
  const certificate = new X509Certificate(cert);
  return names.every((name) => (isIP(name) ? certificate.checkIP(name) : certificate.checkHost(name)));
}

/** The pair, if it can be read, its halves belong together, and the authority (or else itself) signed it. */
function readValidPair(read: () => KeyPair, authority?: KeyPair): KeyPair | undefined {
  try {
    const pair = read();
    const cert = new X509Certificate(pair.cert);
    const signed = cert.verify(new X509Certificate((authority ?? pair).cert).publicKey);
    return signed && cert.checkPrivateKey(createPrivateKey(pair.key)) ? pair : undefined;
  } catch {
    return undefined;
  }
}
