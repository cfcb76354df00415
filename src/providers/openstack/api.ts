import { isRecord } from "../../kube/objects/merge-patch.js";
import { CloudError } from "../drivers.js";
import type { Account } from "./clouds-yaml.js";
import { chooseRegion, Keystone, requireServices, serviceUrl } from "./keystone.js";
import { type Service, serviceNames, tolerate } from "./refusals.js";
import { type Call, parseAnswer, Transport, type TransportOptions } from "./transport.js";

export type Query = Record<string, string | string[]>;

/** One project's services. Paths start after the version. */
export class Api {
  readonly #transport: Transport;
  readonly #keystone: Keystone;

  constructor(
    readonly account: Account,
    options: Omit<TransportOptions, "verify">,
  ) {
    this.#transport = new Transport({ ...options, verify: account.verify });
    this.#keystone = new Keystone(account, this.#transport);
  }

  async project(): Promise<{ id: string; region: string }> {
    const { projectId, catalog } = await this.#keystone.session();
    return { id: projectId, region: chooseRegion(catalog, this.account) };
  }

  async require(services: Service[]): Promise<void> {
    requireServices(services, (await this.#keystone.session()).catalog, this.account);
  }

  /** Nothing but a refused token is tried again: after any other failure, what was done is unknown. */
  async call<T>(service: Service, method: Call["method"], path: string, rest: Partial<Call> = {}): Promise<T> {
    for (let retried = false; ; retried = true) {
      const { token, catalog } = await this.#keystone.session();
      const call = { ...rest, service, method, token, url: serviceUrl(service, catalog, this.account) + path };
      const answer = await this.#transport.send(call);
      if (answer.status !== 401 || retried) return parseAnswer<T>(call, answer);
      this.#keystone.discard(token);
    }
  }

  get<T>(service: Service, path: string): Promise<T> {
    return this.call(service, "GET", path);
  }

  post<T>(service: Service, path: string, json: object): Promise<T> {
    return this.call(service, "POST", path, { json });
  }

  async put(service: Service, path: string, json: object): Promise<void> {
    await this.call(service, "PUT", path, { json });
  }

  async delete(service: Service, path: string): Promise<void> {
    await this.call(service, "DELETE", path).catch(tolerate("not-found"));
  }

  /** Every page of a list, whose items are under `key`. */
  async list<T>(service: Service, path: string, key: string, query: Query = {}): Promise<T[]> {
    const parameters = new URLSearchParams();
    for (const [name, values] of Object.entries(query)) for (const one of [values].flat()) parameters.append(name, one);
    const items: T[] = [];
    for (const seen = new Set<string>(); ; ) {
      const page = await this.get<Record<string, unknown>>(service, `${path}?${parameters}`).catch((error) => {
        // The item that a later page starts after may just have been deleted. The next try will do better.
        throw seen.size > 0 ? new CloudError("unavailable", error.message) : error;
      });
      const found = page[key];
      const marker = nextMarker(page, key);
      // An answer that was taken for an empty list would say that everything is gone.
      if (!Array.isArray(found) || (marker && seen.has(marker))) {
        throw new CloudError("unavailable", `${serviceNames[service]} answered GET ${path} with a broken list`);
      }
      items.push(...found);
      if (!marker || found.length === 0) return items;
      seen.add(marker);
      parameters.set("marker", marker);
    }
  }

  /** The same, of this project alone. To an administrator, Neutron and Octavia would list every project's. */
  async listOwn<T>(service: Service, path: string, key: string, query: Query = {}): Promise<T[]> {
    return this.list(service, path, key, { project_id: (await this.project()).id, ...query });
  }
}

/** Only the marker is taken from a link: behind a proxy, its scheme and host are often wrong. */
export function nextMarker(page: Record<string, unknown>, key: string): string | undefined {
  const links = page[`${key}_links`];
  const link = Array.isArray(links)
    ? links.find(({ rel }) => rel === "next")?.href
    : (isRecord(page.links) ? page.links : page).next;
  return typeof link === "string" ? (new URLSearchParams(link.split("?")[1]).get("marker") ?? undefined) : undefined;
}
