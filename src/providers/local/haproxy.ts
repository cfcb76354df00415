import { rm } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { Failure } from "../../errors.js";
import { type Patience, waitWhileWorking, withPatience } from "../../host/patience.js";
import type { Listener } from "../drivers.js";
import { inCloud } from "./commands.js";
import { haproxyConfig, memberCommands, parseSlots, type Slot, tidyingCommands } from "./haproxy-plan.js";
import { type Layout, socketFolder } from "./layout.js";
import { ensureService, isServing, removeService, serviceNames, servicePid } from "./services.js";
import type { StoredBalancer } from "./state.js";

const servicePrefix = ({ id }: StoredBalancer) => `balancer-${id}`;

/** The HAProxy process of one listener. */
export class Haproxy {
  readonly #name: string;
  readonly #socket: string;
  readonly #patience: Patience = { workers: () => [servicePid(this.layout, this.#name)], idleMs: 10_000 };

  constructor(
    private readonly layout: Layout,
    private readonly balancer: StoredBalancer,
    private readonly listener: Listener,
  ) {
    this.#name = `${servicePrefix(balancer)}-${listener.port}`;
    this.#socket = join(socketFolder(layout), this.#name);
  }

  /** Ends every process of the load balancer but these. */
  static async removeOthers(layout: Layout, balancer: StoredBalancer, kept: Haproxy[]): Promise<void> {
    for (const name of serviceNames(layout)) {
      if (!name.startsWith(servicePrefix(balancer)) || kept.some((haproxy) => haproxy.#name === name)) continue;
      await removeService(layout, name);
      await rm(join(socketFolder(layout), name), { force: true });
    }
  }

  runs(): boolean {
    return isServing(this.layout, this.#name);
  }

  async slots(): Promise<Slot[]> {
    return parseSlots(await this.#ask("show servers state"));
  }

  /** Starts it if need be, and gives it the members. Its replies are free text, so its state is checked instead. */
  async settle(): Promise<void> {
    const { layout, balancer, listener } = this;
    await ensureService(layout, {
      name: this.#name,
      config: haproxyConfig(balancer, listener, this.#socket),
      argv: (file) => inCloud(layout, ["haproxy", "-db", "-f", file]),
      ready: () => this.slots(),
    });
    const remaining = async () => memberCommands(balancer, listener, await this.slots());
    const attempt = async () => {
      // If HAProxy has just died, the next tick starts it again and gives it the members.
      if (!this.runs()) return true;
      const answers = [];
      for (const command of await remaining()) answers.push((await this.#ask(command)).trim());
      if ((await remaining()).length > 0) throw new Failure(`it said: ${answers.filter(Boolean).join(" ")}`);
      for (const command of tidyingCommands(await this.slots())) await this.#ask(command);
      return true;
    };
    await waitWhileWorking(`HAProxy to take the members of ${balancer.name}`, attempt, {
      ...this.#patience,
      intervalMs: 50,
    });
  }

  #ask(command: string): Promise<string> {
    return withPatience(this.#patience, (signal) => askHaproxy(this.#socket, command, signal));
  }
}

/** One command of the runtime API, and its answer. */
export function askHaproxy(path: string, command: string, signal = AbortSignal.timeout(10_000)): Promise<string> {
  const socket = connect({ path, signal });
  socket.write(`${command}\n`);
  return text(socket);
}
