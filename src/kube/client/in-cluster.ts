import { readFileSync } from "node:fs";
import type { Connection, Credentials } from "./transport.js";

/** Credentials from files that someone else renews. They are read again every second. */
export function credentialsFromFiles(files: Credentials): () => Credentials {
  let last: { credentials: Credentials; at: number } | undefined;
  return () => {
    if (!last || Date.now() - last.at > 1000) {
      const entries = Object.entries(files).map(([name, path]) => [name, readFileSync(path, "utf8")]);
      last = { credentials: Object.fromEntries(entries), at: Date.now() };
    }
    return last.credentials;
  };
}

/** How a pod reaches its own cluster. */
export function inCluster(): Connection {
  const folder = "/var/run/secrets/kubernetes.io/serviceaccount";
  return {
    server: `https://${process.env.KUBERNETES_SERVICE_HOST}:${process.env.KUBERNETES_SERVICE_PORT}`,
    credentials: credentialsFromFiles({ ca: `${folder}/ca.crt`, token: `${folder}/token` }),
  };
}
