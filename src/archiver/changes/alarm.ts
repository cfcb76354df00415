import type { Clock } from "../../time.js";

/** A sleep that can be cut short. A ring that comes while nobody sleeps ends the next sleep. */
export class Alarm {
  #hasRung = false;
  #wake?: () => void;

  constructor(readonly clock: Clock) {}

  ring(): void {
    this.#hasRung = true;
    this.#wake?.();
  }

  async sleep(milliseconds: number): Promise<void> {
    if (!this.#hasRung) {
      let cancel = (): void => {};
      await new Promise<void>((wake) => {
        this.#wake = wake;
        cancel = this.clock.after(milliseconds, wake);
      });
      cancel();
    }
    [this.#hasRung, this.#wake] = [false, undefined];
  }
}
