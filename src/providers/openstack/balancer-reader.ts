import type { Tags } from "../drivers.js";
import type { Api } from "./api.js";
import {
  type OctaviaListener,
  type OctaviaMember,
  type OctaviaMonitor,
  type OctaviaPool,
  type Parts,
  statusTellsAll,
} from "./balancer-parts.js";
import { narrowestMark } from "./labels.js";
import { batched } from "./pacing.js";

export interface OctaviaBalancer {
  id: string;
  name: string;
  description: string;
  provider: string;
  vip_port_id: string;
  provisioning_status: string;
  operating_status: string;
  updated_at: string | null;
}

type Child<T> = T & { loadbalancers: { id: string }[] };
type ListedPool = Child<
  Omit<OctaviaPool, "members" | "monitor"> & { healthmonitor_id: string | null; members: unknown[] }
>;

export const noParts: Parts = { listeners: [], pools: [] };

export function octaviaLister<T>(api: Api, kind: string): (mark: string) => Promise<T[]> {
  return batched((marks) => api.listOwn<T>("load-balancer", `/lbaas/${kind}`, kind, { "tags-any": marks.join(",") }));
}

/**
 * Reads load balancers' parts. Octavia lists members only a pool at a time, so what was read is kept for as long as
 * the load balancer's own row shows that nothing has changed. At rest that row is all that is fetched.
 */
export class BalancerReader {
  readonly #known = new Map<string, { row?: string; parts?: Parts; since: number }>();
  readonly #listeners: (mark: string) => Promise<Child<OctaviaListener>[]>;
  readonly #pools: (mark: string) => Promise<ListedPool[]>;
  readonly #monitors: (mark: string) => Promise<OctaviaMonitor[]>;

  constructor(readonly api: Api) {
    this.#listeners = octaviaLister(api, "listeners");
    this.#pools = octaviaLister(api, "pools");
    this.#monitors = octaviaLister(api, "healthmonitors");
  }

  /** `listedAt` is when the row was asked for. While a change is under way, the parts are those from before it. */
  async recall(balancer: OctaviaBalancer, tags: Tags, listedAt: number): Promise<Parts> {
    const { id, provisioning_status, operating_status, updated_at } = balancer;
    const row = `${operating_status} ${updated_at}`;
    const known = this.#known.get(id);
    // Its members' health decides whether it may be deleted, so that is never taken from memory.
    if (provisioning_status === "ERROR") return this.read(id, tags);
    if (provisioning_status !== "ACTIVE") return known?.parts ?? noParts;
    if (known?.parts && known.row === row) return known.parts;
    const parts = await this.read(id, tags);
    if ((this.#known.get(id)?.since ?? 0) <= listedAt) {
      this.#known.set(id, { row: statusTellsAll(operating_status, parts) ? row : undefined, parts, since: listedAt });
    }
    return parts;
  }

  /** Octavia's times are in whole seconds, so a change of our own may not show in the row. */
  invalidate(id: string): void {
    this.#known.set(id, { parts: this.#known.get(id)?.parts, since: performance.now() });
  }

  forget(id: string): void {
    this.#known.delete(id);
  }

  async read(id: string, tags: Tags): Promise<Parts> {
    const mark = narrowestMark(tags);
    const [listeners, listed, monitors] = await Promise.all([
      this.#listeners(mark),
      this.#pools(mark),
      this.#monitors(mark),
    ]);
    const isOwn = ({ loadbalancers }: Child<unknown>): boolean => loadbalancers.some((parent) => parent.id === id);
    const pools: OctaviaPool[] = [];
    for (const pool of listed.filter(isOwn)) {
      const members = pool.members.length > 0 ? await this.#members(pool.id) : [];
      pools.push({ ...pool, members, monitor: monitors.find((monitor) => monitor.id === pool.healthmonitor_id) });
    }
    return { listeners: listeners.filter(isOwn), pools };
  }

  #members(poolId: string): Promise<OctaviaMember[]> {
    return this.api.list("load-balancer", `/lbaas/pools/${poolId}/members`, "members");
  }
}
