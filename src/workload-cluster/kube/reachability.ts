import { messageOf } from "../../errors.js";
import type { Informer } from "../../kube/client/informer.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { pause } from "../../time.js";

/** A watch breaks whenever an API server is replaced, so the API counts as away only once that has lasted. */
const graceMs = 4000;

type Watched = Pick<Informer<KubeObject>, "listed" | "error" | "options"> & { start(signal: AbortSignal): unknown };

/** Tells from a cluster's watches whether its API can be reached. While they are well, it costs nothing. */
export class Reachability {
  /** Why the API cannot be reached, if it cannot. */
  problem: string | undefined = "not yet connected";
  #following = false;

  constructor(
    readonly informers: Watched[],
    readonly changed: () => void,
  ) {}

  /** Starts the watches. Resolves when they are all listed, or the grace is over. */
  start(signal: AbortSignal): Promise<void> {
    return new Promise((opened) => {
      for (const informer of this.informers) {
        informer.options.onError = () => void this.#follow(signal, opened);
        informer.start(signal);
      }
      void this.#follow(signal, opened);
    });
  }

  async #follow(signal: AbortSignal, opened: () => void): Promise<void> {
    if (this.#following) return;
    this.#following = true;
    const since = Date.now();
    while (!signal.aborted) {
      const troubled = this.informers.find(({ listed, error }) => !listed || error);
      if (!troubled) break;
      // An API that has never answered and fails at once has not started yet, so it gets no grace.
      if (Date.now() - since > graceMs || (!troubled.listed && troubled.error)) {
        this.#set(messageOf(troubled.error ?? "no answer"));
        opened();
      }
      await pause(Math.min(20 + (Date.now() - since) / 100, 1000), signal);
    }
    this.#following = false;
    if (!signal.aborted) this.#set(undefined);
    opened();
  }

  #set(problem: string | undefined): void {
    const flipped = (problem === undefined) !== (this.problem === undefined);
    this.problem = problem;
    if (flipped) this.changed();
  }
}
