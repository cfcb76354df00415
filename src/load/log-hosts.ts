// One proxy's log often holds many sites' requests. Only one site's are replayed.
import { isIPv4 } from "node:net";
import { InputError } from "../errors.js";

const mostListed = 10;

/** `Shop.Example.:443` is `shop.example`. */
export function siteName(host: string): string {
  return host.toLowerCase().replace(/\.?(:\d+)?$/, "");
}

function isAddress(name: string): boolean {
  return name === "localhost" || name.startsWith("[") || isIPv4(name);
}

export class HostChoice {
  #chosen: string[];
  #settled: boolean;
  readonly #others = new Map<string, number>();

  /** `given` are the hosts of `--log-host`. Without them, the log's lines are those for the `target` of the load. */
  constructor(
    target: string,
    private readonly given: readonly string[] = [],
  ) {
    this.#chosen = (given.length > 0 ? given : [target]).map(siteName);
    this.#settled = given.length > 0;
  }

  /** Whether `includes` can be asked yet. */
  get settled(): boolean {
    return this.#settled || this.#others.size === 0;
  }

  /** The hosts that were seen and not chosen, the busiest first. */
  get others(): string {
    const busiest = [...this.#others].sort(([, a], [, b]) => b - a);
    const listed = busiest.slice(0, mostListed).map(([host, lines]) => `${host.replace(/[^!-~]/g, "?")} (${lines})`);
    return listed.join(", ") + (busiest.length > mostListed ? " and more" : "");
  }

  see(host: string): void {
    const name = siteName(host).slice(0, 253);
    // Lines for the address that the load goes to are probes, and not the site's visitors.
    if (this.includes(name) && (this.#settled || !isAddress(name))) this.#settled = true;
    else if (this.#others.size < 1000) this.#others.set(name, (this.#others.get(name) ?? 0) + 1);
  }

  includes(host: string): boolean {
    return this.#chosen.includes(siteName(host)) || this.#chosen.includes("*");
  }

  wasGiven(host: string): boolean {
    return this.given.length > 0 && this.includes(host);
  }

  /**
   * For a log in which the target's own name has not come up. An address, `localhost` or a Service is no site's name,
   * so it stands for the log's site, if there is only one. Gives a note that says so.
   */
  settle(file: string): string | undefined {
    if (this.settled) return undefined;
    const [target = ""] = this.#chosen;
    const [only] = this.#others.keys();
    const standsIn = !target.includes(".") || isAddress(target);
    if (only === undefined || this.#others.size > 1 || !standsIn) {
      throw new InputError(
        `${file}: cannot tell which requests are for ${target}. Its hosts are ${this.others}. Choose with --log-host NAME, or take all with --log-host '*'.`,
      );
    }
    const note = `The log's requests for ${this.others.replace(/ \(\d+\)$/, "")} were sent to ${target}.`;
    [this.#chosen, this.#settled] = [[only], true];
    this.#others.clear();
    return note;
  }
}
