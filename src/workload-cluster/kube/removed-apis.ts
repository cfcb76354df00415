import type { DeprecatedApi } from "../../api/deprecations.js";
import type { Client } from "../../kube/client/client.js";

/** Each API server counts the deprecated APIs that it has been asked for since it started. */
export async function deprecatedApis(apiServers: Client[]): Promise<DeprecatedApi[]> {
  const metrics = apiServers.map((client) => client.text({ path: "/metrics" }).finally(() => client.close()));
  return deprecatedApisIn((await Promise.all(metrics)).join("\n"));
}

/** The APIs that a later version removes, each listed once. */
export function deprecatedApisIn(metrics: string): DeprecatedApi[] {
  const removals = new Map<string, string>();
  for (const [, text = ""] of metrics.matchAll(/^apiserver_requested_deprecated_apis\{(.*)\} 1$/gm)) {
    const label = Object.fromEntries([...text.matchAll(/(\w+)="([^"]*)"/g)].map(([, name, value]) => [name, value]));
    const api = `${[label.group, label.version].filter(Boolean).join("/")} ${label.resource}`;
    if (label.removed_release) removals.set(api, label.removed_release);
  }
  return [...removals].map(([api, removedIn]) => ({ api, removedIn }));
}
