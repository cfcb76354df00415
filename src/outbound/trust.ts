// Whom a TLS client trusts. Node.js by itself ignores the authorities that a company has installed on the host.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import tls, { createSecureContext, type SecureContext } from "node:tls";
import { getOrInsert } from "../group-by.js";

/** Debian, Red Hat, SUSE, then Alpine and macOS. */
const bundles = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const folders = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

function unlessUnreadable<T>(read: () => T[]): T[] {
  try {
    return read();
  } catch {
    return [];
  }
}

/** The host's authorities, wherever `SSL_CERT_FILE` and `SSL_CERT_DIR` put them, and those of Node.js. */
export function systemAuthorities(): string[] {
  const { SSL_CERT_FILE, SSL_CERT_DIR, NODE_EXTRA_CA_CERTS } = process.env;
  const inFolders = (SSL_CERT_DIR ? SSL_CERT_DIR.split(delimiter) : folders).flatMap((folder) =>
    unlessUnreadable(() => readdirSync(folder).map((name) => join(folder, name))),
  );
  const files = [SSL_CERT_FILE || bundles.find((path) => existsSync(path)), NODE_EXTRA_CA_CERTS, ...inFolders];
  const texts = files.flatMap((path) => (path ? unlessUnreadable(() => [readFileSync(path, "utf8")]) : []));
  // Node.js 22 can also read the keychain of macOS and the store of Windows.
  const { getCACertificates } = tls as { getCACertificates?(store: "system"): string[] };
  const all = [...texts, ...tls.rootCertificates, ...(getCACertificates?.("system") ?? [])].join("\n");
  const certificates = all.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return [...new Map(certificates.map((pem) => [pem.replace(/\s/g, ""), pem])).values()];
}

export interface TlsIdentity {
  /** The only authorities to trust. Without it, the system's are. */
  ca?: string | string[];
  /** It may be followed by the intermediate authorities that signed it. */
  cert?: string;
  key?: string;
}

/** Parsing the system's authorities takes tens of milliseconds, so the last few results are kept. */
const withSystemAuthorities = new Map<string, SecureContext>();
const mostKept = 8;

/** As in Go, an intermediate authority is trusted without its root. */
export function clientContext({ ca, cert, key }: TlsIdentity = {}): SecureContext {
  if (ca) return createSecureContext({ ca, cert, key, allowPartialTrustChain: true });
  if (withSystemAuthorities.size > mostKept) withSystemAuthorities.clear();
  const inputs = JSON.stringify([process.env.SSL_CERT_FILE, process.env.SSL_CERT_DIR, cert, key]);
  return getOrInsert(withSystemAuthorities, inputs, () => clientContext({ ca: systemAuthorities(), cert, key }));
}
