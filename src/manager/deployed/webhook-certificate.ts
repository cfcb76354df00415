// The replicas make and renew their webhook's credentials themselves, so that no manifest or chart holds a key.
import { createHmac } from "node:crypto";
import { systemNamespace } from "../../api/names.js";
import { createAuthority, expiryOf, issue, type KeyPair, renewalTime } from "../../bootstrap/pki.js";
import type { Client } from "../../kube/client/client.js";
import { clusterWide, Secrets, secretText } from "../../kube/objects/kinds.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { hasBearerToken } from "../../providers/remote/server.js";
import { parseDuration } from "../../time.js";
import { webhookObjects } from "../manifests/webhooks.js";
import { managerName, webhookAuthoritySecret } from "./names.js";

const lifetimeMs = parseDuration("365d");

/**
 * The path holds a key, and the API server shows the path to any user whose write fails. So each key is good only
 * briefly.
 */
const keyPeriodMs = parseDuration("10m");

type ClientConfig = { caBundle?: string; url?: string; service?: { path?: string } };
type Configuration = KubeObject & { webhooks: { name: string; clientConfig: ClientConfig }[] };

export interface WebhookCredentials extends KeyPair {
  /** Whether a caller has read the webhook's configuration lately, as the API server has. */
  isKey(key: string): boolean;
}

/**
 * The key by which the webhook knows that its caller is the API server. It goes in the URL's path, because a client
 * certificate or token would need flags on the API server, which an installer cannot set.
 */
function pathKey({ key }: KeyPair, time: number): string {
  return createHmac("sha256", key)
    .update(String(Math.floor(time / keyPeriodMs)))
    .digest("hex")
    .slice(0, 40);
}

const Configurations = clusterWide<Configuration>("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");

const isFresh = ({ cert }: KeyPair, now: number): boolean => now < renewalTime(expiryOf(cert), lifetimeMs);

/** Fails with 409 if another replica wrote first. A renewed authority keeps its key, so what it signed stays good. */
async function sharedAuthority(client: Client, now: number): Promise<KeyPair> {
  const ref = { namespace: systemNamespace, name: webhookAuthoritySecret };
  const secret = await client.get(Secrets, ref);
  const { cert, key } = secret ? secretText(secret) : {};
  if (cert && key && isFresh({ cert, key }, now)) return { cert, key };
  const authority = await createAuthority(webhookAuthoritySecret, lifetimeMs, key);
  const stringData = { ...authority };
  await (secret
    ? client.replace(Secrets, { ...secret, stringData })
    : client.create(Secrets, { metadata: ref, stringData }));
  return authority;
}

async function publish(client: Client, authority: KeyPair, now: number): Promise<void> {
  const caBundle = Buffer.from(authority.cert).toString("base64");
  const wanted = webhookObjects({ url: `/${pathKey(authority, now)}/validate` }) as unknown as Configuration[];
  const paths = new Map(wanted.flatMap(({ webhooks }) => webhooks.map((one) => [one.name, one.clientConfig.url])));
  const configuration = await client.get(Configurations, { name: "sendan" });
  const webhooks = (configuration?.webhooks ?? []).flatMap(({ name, clientConfig }) => {
    // A newer release's webhook is left to that release's pods.
    const path = paths.get(name) ?? clientConfig.service?.path;
    const isCurrent = clientConfig.caBundle === caBundle && clientConfig.service?.path === path;
    return isCurrent ? [] : { name, clientConfig: { caBundle, service: { path } } };
  });
  if (webhooks.length > 0)
    await client.patch(Configurations, { name: "sendan" }, { webhooks }, { style: "strategic-merge" });
}

/** Each call returns a certificate that the API server trusts. It writes only what is due or amiss. */
export function webhookCertificate(client: Client, now: () => number = Date.now): () => Promise<WebhookCredentials> {
  let last: { signer: string; credentials: WebhookCredentials } | undefined;
  return async () => {
    const authority = await sharedAuthority(client, now());
    await publish(client, authority, now());
    if (last?.signer === authority.cert) return last.credentials;
    const host = `${managerName}.${systemNamespace}.svc`;
    const pair = await issue(authority, { commonName: host, hosts: [host], usages: ["server"], lifetimeMs });
    // Replicas turn to the next key at slightly different moments.
    const isKey = (key: string): boolean =>
      [-1, 0, 1].some((shift) => hasBearerToken(`Bearer ${key}`, pathKey(authority, now() + shift * keyPeriodMs)));
    last = { signer: authority.cert, credentials: { ...pair, isKey } };
    return last.credentials;
  };
}
