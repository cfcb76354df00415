import "reflect-metadata";
import { createPrivateKey, createPublicKey, generateKeyPairSync, webcrypto, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

/** A certificate and its ECDSA P-256 key, as PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

export interface CertificateRequest {
  commonName: string;
  organization?: string;
  /** The names and addresses that a server is known by. */
  hosts?: string[];
  usages: ("server" | "client")[];
  lifetimeMs: number;
}

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const usageIds = { server: x509.ExtendedKeyUsage.serverAuth, client: x509.ExtendedKeyUsage.clientAuth };

const leafExtensions = [
  new x509.BasicConstraintsExtension(false, undefined, true),
  new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
];

/** Certificates are valid from this long ago, for machines whose clocks are behind. */
const clockSkewMs = 5 * 60_000;

function generatePair(): { publicKey: string; privateKey: string } {
  return generateKeyPairSync("ec", {
    namedCurve: algorithm.namedCurve,
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
  });
}

export function generateKey(): string {
  return generatePair().privateKey;
}

export function derivePublicKey(key: string): string {
  return createPublicKey(key).export({ type: "spki", format: "pem" }).toString();
}

/** A certificate authority. Made again with the same name and key, it is renewed: what it has signed stays valid. */
export async function createAuthority(name: string, lifetimeMs: number, key = generateKey()): Promise<KeyPair> {
  const publicKey = new x509.PublicKey(derivePublicKey(key));
  const certificate = await x509.X509CertificateGenerator.create({
    subject: [{ CN: [name] }],
    issuer: [{ CN: [name] }],
    publicKey,
    ...signedWith(await importSigningKey(key), lifetimeMs),
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.digitalSignature, true),
      await x509.SubjectKeyIdentifierExtension.create(publicKey),
    ],
  });
  return { cert: `${certificate.toString("pem")}\n`, key };
}

/** A certificate for a key, which is a new one unless given. */
export async function issue(authority: KeyPair, request: CertificateRequest, key?: string): Promise<KeyPair> {
  const { publicKey, privateKey } = key ? { publicKey: derivePublicKey(key), privateKey: key } : generatePair();
  return { cert: await certify(authority, new x509.PublicKey(publicKey), request), key: privateKey };
}

/** A certificate for the key in a signing request. Only the key is taken from it: the caller says what it is good for. */
export async function sign(authority: KeyPair, signingRequest: string, request: CertificateRequest): Promise<string> {
  return certify(authority, new x509.Pkcs10CertificateRequest(signingRequest).publicKey, request);
}

export function expiryOf(cert: string): number {
  return Date.parse(new X509Certificate(cert).validTo);
}

/** Certificates are renewed with a third of their lifetime left. */
export function renewalTime(expiry: number, lifetimeMs: number): number {
  return expiry - lifetimeMs / 3;
}

async function certify(authority: KeyPair, publicKey: x509.PublicKey, request: CertificateRequest): Promise<string> {
  const { commonName, organization, hosts = [], usages, lifetimeMs } = request;
  const { name, keyId, signingKey } = await loadSigner(authority);
  const names = hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }) as const);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: [...(organization ? [{ O: [organization] }] : []), { CN: [commonName] }],
    issuer: name,
    publicKey,
    ...signedWith(signingKey, lifetimeMs),
    extensions: [
      ...leafExtensions,
      new x509.ExtendedKeyUsageExtension(usages.map((usage) => usageIds[usage])),
      keyId,
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  return `${certificate.toString("pem")}\n`;
}

interface Signer {
  name: x509.Name;
  keyId: x509.Extension;
  signingKey: webcrypto.CryptoKey;
}

/** Reading an authority takes longer than signing with it, and a machine needs several certificates in a row. */
const signers = new Map<string, Signer>();
const mostSigners = 100;

async function loadSigner({ cert, key }: KeyPair): Promise<Signer> {
  const known = signers.get(cert + key);
  if (known) return known;
  const { subjectName, publicKey } = new x509.X509Certificate(cert);
  const keyId = await x509.AuthorityKeyIdentifierExtension.create(publicKey);
  const signer = { name: subjectName, keyId, signingKey: await importSigningKey(key) };
  if (signers.size >= mostSigners) signers.clear();
  signers.set(cert + key, signer);
  return signer;
}

function importSigningKey(key: string): Promise<webcrypto.CryptoKey> {
  const der = createPrivateKey(key).export({ type: "pkcs8", format: "der" });
  return webcrypto.subtle.importKey("pkcs8", der, algorithm, false, ["sign"]);
}

function signedWith(signingKey: webcrypto.CryptoKey, lifetimeMs: number) {
  const [notBefore, notAfter] = [new Date(Date.now() - clockSkewMs), new Date(Date.now() + lifetimeMs)];
  return { signingKey, signingAlgorithm: algorithm, notBefore, notAfter };
}
