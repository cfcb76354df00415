import type { Cluster } from "../api/cluster.js";
import type { Client } from "../kube/client/client.js";

/** The person who runs the dashboard: their line to the manager, and what the commands do on their behalf. */
export interface Caller {
  client: Client;
  /** The one tenant to show, if they named one. */
  namespace?: string;
  username(): Promise<string>;
  ownTenants(): Promise<string[]>;
  create(cluster: Cluster): Promise<unknown>;
  edit(cluster: Cluster, change: (cluster: Cluster) => Cluster["spec"]): Promise<unknown>;
  kubeconfig(cluster: Cluster): Promise<string>;
  lookInside<T>(cluster: Cluster, look: (inside: Client, signal: AbortSignal) => Promise<T>): Promise<T>;
  /** An error of `client`, with its way out. */
  explain(error: unknown): Promise<string>;
}
