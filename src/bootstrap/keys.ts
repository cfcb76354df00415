import { randomBytes } from "node:crypto";
import { parseDuration } from "../time.js";
import { createAuthority, generateKey, type KeyPair } from "./pki.js";

/** A cluster's secrets. The authorities' keys never leave the manager: it signs kubelets' certificates itself. */
export interface ClusterKeys {
  authorities: Record<"cluster" | "etcd" | "frontProxy", KeyPair>;
  serviceAccounts: string;
  /** These three are 32 random bytes, in base64. */
  secretsAtRest: string;
  /** The nodes' seal keys are derived from it. */
  joinTokens: string;
  backups: string;
}

/** An authority outlives many machines, so each of them holds its renewed certificate long before the old one ends. */
export function authorityLifetime(certificateLifetime: string): number {
  return Math.max(10 * parseDuration(certificateLifetime), parseDuration("1h"));
}

/** New keys or, given the old ones, the same keys with fresh certificates for the authorities. */
export async function clusterKeys(lifetimeMs: number, old?: ClusterKeys): Promise<ClusterKeys> {
  const random = (): string => randomBytes(32).toString("base64");
  return {
    ...(old ?? { serviceAccounts: generateKey(), secretsAtRest: random(), joinTokens: random(), backups: random() }),
    authorities: {
      cluster: await createAuthority("kubernetes", lifetimeMs, old?.authorities.cluster.key),
      etcd: await createAuthority("etcd", lifetimeMs, old?.authorities.etcd.key),
      frontProxy: await createAuthority("front-proxy", lifetimeMs, old?.authorities.frontProxy.key),
    },
  };
}

/** The common name in the manager's client certificates. */
export const managerName = "sendan-manager";
