// Authentication and authorisation of callers. Both are delegated to the API server.
import type { Client } from "../../kube/client/client.js";
import { ApiError } from "../../kube/client/transport.js";

/** How the API servers present themselves and their users, as they publish it. */
export interface FrontProxy {
  ca: string;
  /** Empty allows any name that the authority has signed. */
  names: string[];
  userHeaders: string[];
  groupHeaders: string[];
  extraPrefixes: string[];
}

export interface Caller {
  user: string;
  groups: string[];
  extra: Record<string, string[]>;
}

export const frontProxyConfigMap = { namespace: "kube-system", name: "extension-apiserver-authentication" };

export function parseFrontProxy(data: Record<string, string> = {}): FrontProxy | undefined {
  const list = (key: string): string[] => JSON.parse(data[`requestheader-${key}`] ?? "[]");
  const headers = (key: string): string[] => list(key).map((name) => name.toLowerCase());
  const ca = data["requestheader-client-ca-file"];
  if (!ca) return undefined;
  return {
    ca,
    names: list("allowed-names"),
    userHeaders: headers("username-headers"),
    groupHeaders: headers("group-headers"),
    extraPrefixes: headers("extra-headers-prefix"),
  };
}

/** `commonName` is that of a client certificate that TLS has verified against the front proxy's authority. */
export function authenticate(proxy: FrontProxy, commonName: unknown, headers: NodeJS.Dict<string[]>): Caller {
  if (proxy.names.length > 0 && !proxy.names.some((name) => name === commonName)) {
    throw new ApiError(401, "the client certificate is not the API server's. Ask through the API server");
  }
  const [user] = proxy.userHeaders.flatMap((name) => headers[name] ?? []);
  if (!user) throw new ApiError(401, "the request names no user");
  const extra = Object.entries(headers).flatMap(([name, values = []]) => {
    const prefix = proxy.extraPrefixes.find((candidate) => name.startsWith(candidate));
    return prefix ? [[decodeURIComponent(name.slice(prefix.length)), values] as const] : [];
  });
  return { user, groups: proxy.groupHeaders.flatMap((name) => headers[name] ?? []), extra: Object.fromEntries(extra) };
}

export interface Action {
  verb: "get" | "list";
  group: string;
  resource: string;
  namespace?: string;
  name?: string;
}

export async function authorise(client: Client, caller: Caller, action: Action): Promise<void> {
  const { status } = await client.json<{ status: { allowed: boolean } }>({
    method: "POST",
    path: "/apis/authorization.k8s.io/v1/subjectaccessreviews",
    body: { spec: { ...caller, resourceAttributes: action } },
  });
  if (status.allowed) return;
  const where = action.namespace ? `in the namespace "${action.namespace}"` : "at the cluster scope";
  throw new ApiError(403, `User "${caller.user}" cannot ${action.verb} ${action.resource}.${action.group} ${where}`);
}
