export interface KubeconfigParts {
  name: string;
  server: string;
  /** The certificate authority, as PEM. */
  ca: string;
  /** The `user` entry, in kubeconfig's own words: `token`, `client-certificate` and so on. */
  user: object;
  namespace?: string;
}

/** A kubeconfig with one context. */
export function kubeconfigFor({ name, server, ca, user, namespace }: KubeconfigParts): object {
  return {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server, "certificate-authority-data": Buffer.from(ca).toString("base64") } }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name, ...(namespace && { namespace }) } }],
    "current-context": name,
  };
}
