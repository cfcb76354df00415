import pLimit from "p-limit";
import { inCloud, run } from "./commands.js";
import type { Layout } from "./layout.js";

/** Keeps the kernel's rules those that the state asks for. A change is one transaction, and open connections stay. */
export class Firewall {
  readonly #oneAtATime = pLimit(1);
  #applied = "";

  constructor(
    private readonly layout: Layout,
    private readonly rules: () => string,
  ) {}

  /** Resolves when the rules are in force. It spawns nothing if they are already. */
  apply(): Promise<void> {
    return this.#oneAtATime(async () => {
      const rules = this.rules();
      if (rules !== this.#applied) await run(inCloud(this.layout, ["nft", "--file", "-"]), { input: rules });
      this.#applied = rules;
    });
  }
}
