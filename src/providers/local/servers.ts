import { existsSync } from "node:fs";
import type { Logger } from "pino";
import { KeyedMutex } from "../../concurrency.js";
import { messageOf } from "../../errors.js";
import { removeTree, writeAtomically } from "../../host/files.js";
import { listMachineImages } from "../../images/catalog.js";
import { shortList } from "../../words.js";
import { CloudError, hasTags, type Server, type ServerRequest, type Tags } from "../drivers.js";
import type { Faults } from "../remote/faults.js";
import { parseCloudConfig } from "./cloud-config.js";
import type { Firewall } from "./firewall.js";
import { type Layout, machineLayout } from "./layout.js";
import { findCgroups, setFrozen } from "./leftovers.js";
import { boot, cutPower, pressPowerButton, shutdownMs } from "./machine.js";
import { setConnected } from "./network.js";
import { requireFreePort } from "./ports.js";
import { flavors } from "./requests.js";
import { findInit } from "./runc.js";
import { newId, type Store, type StoredServer } from "./state.js";

type Step = "delete" | "boot" | "mark-stopped" | "press-power-button" | "cut-power";

/** The next step towards a server's stored state. Each is safe to repeat. */
export function nextStep(
  { state, deleting, stopBy = 0 }: Pick<StoredServer, "state" | "deleting" | "stopBy">,
  host: { alive: boolean; hasLeftovers: boolean; now: number },
): Step | undefined {
  if (deleting) return "delete";
  if (state === "starting") return "boot";
  if (state === "stopped" || state === "failed") return host.hasLeftovers ? "cut-power" : undefined;
  if (!host.alive) return "mark-stopped";
  if (state === "stopping") return host.now < stopBy ? "press-power-button" : "cut-power";
  return undefined;
}

function named<T extends { name: string }>(what: string, all: T[], wanted: string): T {
  const found = all.find(({ name }) => name === wanted);
  if (found) return found;
  const names = all.map(({ name }) => name);
  const choices = shortList(names, 20) || "none. Run: sendan image build";
  throw new CloudError("invalid", `there is no ${what} ${wanted}. This cloud has ${choices}`);
}

function view({ id, name, tags, portId, state, fault, deleting }: StoredServer): Server {
  return { id, name, tags, portId, state: deleting ? "stopping" : state, fault };
}

/**
 * A call only records the wanted state. `settle` brings a machine to that state: after the call, on every tick, and
 * after a restart.
 */
export class Servers {
  readonly #locks = new KeyedMutex();

  constructor(
    private readonly layout: Layout,
    private readonly store: Store,
    private readonly firewall: Firewall,
    private readonly log: Logger,
  ) {}

  list(tags: Tags): Server[] {
    return this.store.state.servers.filter((server) => hasTags(server, tags)).map(view);
  }

  /** There is one host, so an anti-affinity group keeps nothing apart. */
  async create({ userData, flavor, antiAffinityGroup, ...request }: ServerRequest): Promise<Server> {
    parseCloudConfig(userData);
    const { memoryMiB } = named("flavor", flavors, flavor);
    const { layers } = named("image", await listMachineImages(), request.image);
    const id = newId();
    const machine = machineLayout(this.layout, id);
    try {
      // On disk before the server is on record, so that no server boots without it.
      await writeAtomically(machine.userData, userData, { mode: 0o600 });
      const { address, network } = requireFreePort(this.store.state, request.portId);
      if (network !== "back") throw new CloudError("invalid", "a server needs a port on the back network");
      this.store.state.servers.push({ ...request, id, address, memoryMiB, layers, state: "starting" });
    } catch (error) {
      await removeTree(machine.disk);
      throw error;
    }
    const server = this.#get(id);
    await this.store.save();
    void this.#settleQuietly(server);
    return view(server);
  }

  async stop(id: string, force: boolean): Promise<void> {
    const server = this.#get(id);
    if (server.state === "stopped" || server.state === "failed") return;
    server.state = "stopping";
    server.stopBy = Math.min(server.stopBy ?? Infinity, Date.now() + (force ? 0 : shutdownMs));
    await this.store.save();
    void this.#settleQuietly(server);
  }

  /** Cuts its power for good. `makeRoom` runs before that is recorded, since the disk may be full. */
  fail(id: string, fault: string, makeRoom: () => Promise<unknown>): Promise<void> {
    return this.#locks.run(id, async () => {
      Object.assign(this.#get(id), { state: "failed", fault });
      await cutPower(this.layout, id);
      await makeRoom();
      await this.store.save();
    });
  }

  async start(id: string): Promise<void> {
    const server = this.#get(id);
    if (server.state !== "stopped" && server.state !== "failed") return;
    Object.assign(server, { state: "starting", stopBy: undefined, fault: undefined });
    await this.store.save();
    void this.#settleQuietly(server);
  }

  async delete(id: string): Promise<void> {
    const server = this.#find(id);
    if (!server) return;
    server.deleting = true;
    await this.store.save();
    await this.#settle(server);
  }

  readonly faults: Faults = {
    kill: async (id) => {
      await this.stop(id, true);
      await this.#settle(this.#get(id));
    },
    freeze: (id) => this.#whileOn(id, async () => this.#freeze(id, true)),
    isolate: (id) => this.#whileOn(id, () => setConnected(this.layout, machineLayout(this.layout, id).link, false)),
    recover: async (id) => {
      const server = this.#get(id);
      if (server.state === "stopped") {
        await this.start(id);
        return this.#settle(server);
      }
      await this.#whileOn(id, async () => {
        await setConnected(this.layout, machineLayout(this.layout, id).link, true);
        this.#freeze(id, false);
      });
    },
  };

  async reconcile(): Promise<void> {
    const idle = this.store.state.servers.filter(({ id }) => !this.#locks.isLocked(id));
    await Promise.all(idle.map((server) => this.#settleQuietly(server)));
  }

  #find(id: string): StoredServer | undefined {
    return this.store.state.servers.find((server) => server.id === id);
  }

  #get(id: string): StoredServer {
    const server = this.#find(id);
    if (!server) throw new CloudError("not-found", `there is no server ${id}`);
    return server;
  }

  #freeze(id: string, frozen: boolean): void {
    setFrozen(findCgroups(machineLayout(this.layout, id).cgroup), frozen);
  }

  #whileOn(id: string, work: () => Promise<void>): Promise<void> {
    return this.#locks.run(id, () => {
      const { name, state } = this.#get(id);
      if (!findInit(this.layout, id)) throw new CloudError("conflict", `the server ${name} is ${state}`);
      return work();
    });
  }

  #settleQuietly(server: StoredServer): Promise<void> {
    return this.#settle(server).catch((err) => this.log.error({ err, server: server.id }, "will try again"));
  }

  #settle(server: StoredServer): Promise<void> {
    const { layout } = this;
    return this.#locks.run(server.id, async () => {
      while (this.#find(server.id)) {
        const alive = findInit(layout, server.id) !== undefined;
        const hasLeftovers = existsSync(machineLayout(layout, server.id).bundle);
        const step = nextStep(server, { alive, hasLeftovers, now: Date.now() });
        if (!step) return;
        if (step === "press-power-button") return pressPowerButton(layout, server.id);
        this.log.info({ server: server.id, hostname: server.name }, step);
        if (step === "boot") await this.#boot(server);
        if (step === "mark-stopped") server.state = "stopped";
        if (step === "cut-power") await cutPower(layout, server.id);
        if (step === "delete") await this.#erase(server);
        await this.store.save();
      }
    });
  }

  async #boot(server: StoredServer): Promise<void> {
    try {
      await this.firewall.apply();
      await boot(this.layout, server);
      if (server.state === "starting") server.state = "running";
    } catch (error) {
      this.log.error({ err: error, server: server.id }, "failed to boot");
      server.state = "failed";
      server.fault = messageOf(error);
    }
  }

  async #erase(server: StoredServer): Promise<void> {
    await cutPower(this.layout, server.id);
    await removeTree(machineLayout(this.layout, server.id).disk);
    this.store.state.servers = this.store.state.servers.filter((other) => other !== server);
  }
}
