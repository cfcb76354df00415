export interface KubeconfigParts {
  name: string;
  server: string;
  /** The certificate authority, as PEM. Without it, the system's are trusted. */
  ca?: string;
  /** The name in the server's certificate, if it is not the one in `server`. */
  serverName?: string;
  /** The `user` entry, in kubeconfig's own words: `token`, `client-certificate` and so on. */
  user: object;
  namespace?: string;
}

/** A kubeconfig with one context. */
export function kubeconfigFor({ name, server, ca, serverName, user, namespace }: KubeconfigParts): object {
  const cluster = {
    server,
    ...(ca !== undefined && { "certificate-authority-data": Buffer.from(ca).toString("base64") }),
    ...(serverName && { "tls-server-name": serverName }),
  };
  return {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name, ...(namespace && { namespace }) } }],
    "current-context": name,
  };
}
