// Each listener of a load balancer is one HAProxy process at its port's address, so that it can come and go by itself.
import type { Logger } from "pino";
import { KeyedMutex } from "../../concurrency.js";
import { overlaps } from "../../ipv4.js";
import {
  type Balancer,
  type BalancerRequest,
  type BalancerSettings,
  CloudError,
  hasTags,
  type LoadBalancerDriver,
  type Member,
  type Tags,
} from "../drivers.js";
import { ip } from "./commands.js";
import type { Firewall } from "./firewall.js";
import { Haproxy } from "./haproxy.js";
import { isHealthy } from "./haproxy-plan.js";
import type { Layout } from "./layout.js";
import { requireFreePort } from "./ports.js";
import { type BalancingState, newId, type Store, type StoredBalancer } from "./state.js";

/** Where load balancers stand: in the local cloud, or on an appliance. */
export interface BalancerHost {
  layout: Layout;
  store: Store<BalancingState>;
  firewall: Firewall;
  /** The link that carries this address. */
  linkCarrying(address: string): string;
  /** The ranges that members may be in, so that no load balancer can be pointed at anything else. */
  memberRanges: string[];
}

export async function setAddress(
  layout: Layout,
  address: string,
  link: string,
  wanted: "present" | "absent",
): Promise<void> {
  // Adding it first lets the deletion succeed whether or not it was there.
  const verbs = wanted === "present" ? ["replace"] : ["replace", "delete"];
  await ip(layout, ...verbs.map((verb) => `address ${verb} ${address}/32 dev ${link}`));
}

export class Balancers implements LoadBalancerDriver {
  readonly #locks = new KeyedMutex();
  /** The balancers whose processes are known to match their record. Empty after a restart, so that all are looked at. */
  readonly #settled = new WeakSet<StoredBalancer>();

  constructor(
    private readonly host: BalancerHost,
    private readonly log: Logger,
  ) {}

  async list(tags: Tags): Promise<Balancer[]> {
    const matching = this.#state.balancers.filter((balancer) => hasTags(balancer, tags));
    const views = await Promise.all(matching.map((balancer) => this.#view(balancer)));
    return views.filter(({ id }) => this.#find(id));
  }

  async create(request: Omit<BalancerRequest, "kind">): Promise<Balancer> {
    const { address } = requireFreePort(this.#state, request.portId);
    const balancer = { ...request, id: newId(), address, members: [] };
    this.#state.balancers.push(balancer);
    await this.#change(balancer, {});
    return this.#view(balancer);
  }

  async configure(id: string, settings: BalancerSettings): Promise<void> {
    await this.#change(this.#get(id), settings);
  }

  async setMembers(id: string, members: Member[]): Promise<void> {
    const balancer = this.#get(id);
    const { memberRanges } = this.host;
    const stranger = members.find(({ address }) => !memberRanges.some((range) => overlaps(address, range)));
    if (stranger)
      throw new CloudError("invalid", `the member ${stranger.address} is outside ${memberRanges.join(", ")}`);
    await this.#change(balancer, { members });
  }

  async delete(id: string): Promise<void> {
    const balancer = this.#find(id);
    if (balancer) await this.#change(balancer, { deleting: true });
  }

  async reconcile(): Promise<void> {
    const isFine = (balancer: StoredBalancer) =>
      this.#settled.has(balancer) && this.#processes(balancer).every((haproxy) => haproxy.runs());
    const due = this.#state.balancers.filter((balancer) => !this.#locks.isLocked(balancer.id) && !isFine(balancer));
    await Promise.all(
      due.map((balancer) =>
        this.#change(balancer, {}).catch((err) => this.log.error({ err, balancer: balancer.id }, "will try again")),
      ),
    );
  }

  get #state(): BalancingState {
    return this.host.store.state;
  }

  #find(id: string): StoredBalancer | undefined {
    return this.#state.balancers.find((balancer) => balancer.id === id);
  }

  #get(id: string): StoredBalancer {
    const balancer = this.#find(id);
    if (!balancer || balancer.deleting) throw new CloudError("not-found", `there is no load balancer ${id}`);
    return balancer;
  }

  #processes(balancer: StoredBalancer): Haproxy[] {
    return balancer.listeners.map((listener) => new Haproxy(this.host.layout, balancer, listener));
  }

  /** Takes the lock, since half-way through a change a new member looks healthy. */
  #view(balancer: StoredBalancer): Promise<Balancer> {
    return this.#locks.run(balancer.id, async () => {
      const { address, deleting, ...shown } = balancer;
      const reports = await Promise.all(this.#processes(balancer).map((haproxy) => haproxy.slots())).catch(() => {});
      const passes = (member: Member) => reports?.every((slots) => isHealthy(member, slots)) ?? false;
      const members = balancer.members.map((member) => ({ ...member, healthy: passes(member) }));
      // Never `failed`: the daemon goes on restarting HAProxy, and a new balancer would fare no better.
      return { ...shown, members, state: reports && this.#settled.has(balancer) ? "active" : "busy" };
    });
  }

  #change(balancer: StoredBalancer, change: Partial<StoredBalancer>): Promise<void> {
    const { layout, store, firewall } = this.host;
    return this.#locks.run(balancer.id, async () => {
      if (!this.#find(balancer.id)) return;
      this.#settled.delete(balancer);
      Object.assign(balancer, change);
      await store.save();
      if (balancer.deleting) return this.#erase(balancer);
      await firewall.apply();
      const processes = this.#processes(balancer);
      await Haproxy.removeOthers(layout, balancer, processes);
      if (!processes.every((haproxy) => haproxy.runs())) await this.#setAddress(balancer, "present");
      for (const haproxy of processes) await haproxy.settle();
      this.#settled.add(balancer);
    });
  }

  #setAddress({ address }: StoredBalancer, wanted: "present" | "absent"): Promise<void> {
    return setAddress(this.host.layout, address, this.host.linkCarrying(address), wanted);
  }

  async #erase(balancer: StoredBalancer): Promise<void> {
    await Haproxy.removeOthers(this.host.layout, balancer, []);
    await this.#setAddress(balancer, "absent");
    this.#state.balancers = this.#state.balancers.filter((other) => other !== balancer);
    await this.host.store.save();
    await this.host.firewall.apply();
  }
}
