import type { ManagerOptions } from "../client/session.js";
import type { Client } from "../kube/client/client.js";

/** The person who runs the dashboard. It does everything with their connection to the manager, and so with their rights. */
export interface Caller {
  client: Client;
  /** With a `namespace`, only that tenant is shown. */
  options: ManagerOptions;
  /** An error of `client`, with its way out. */
  explain(error: unknown): Promise<string>;
}
