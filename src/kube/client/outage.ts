import { pause } from "../../time.js";

/** The pause stays near a twentieth of the time of failure, so that a server that has just come up is soon noticed. */
export function retryMs(failures: number): number {
  return Math.min(50 * 1.05 ** failures, 5000) * (1 + Math.random());
}

/**
 * While a server is away, its watches take turns to call it, and all go once one gets through. Each call is a TLS
 * handshake, and those of every watch on every node would starve both the nodes and a server that is starting.
 */
export class Outage {
  #tries = 0;
  #lastTurn = Promise.resolve();
  #end = (): void => {};
  #ended = Promise.resolve();

  turn(signal: AbortSignal): Promise<void> {
    if (this.#tries === 0) this.#ended = new Promise((resolve) => (this.#end = resolve));
    const [waitMs, ended] = [retryMs(this.#tries++), this.#ended];
    this.#lastTurn = this.#lastTurn.then(() => Promise.race([pause(waitMs, signal), ended]));
    return this.#lastTurn;
  }

  end(): void {
    this.#tries = 0;
    this.#end();
  }
}
