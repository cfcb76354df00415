// Eight days of one container's use of one resource, in at most 720 numbers. Steps grow longer as it fills.
import { z } from "zod";
import type { Resource, Series } from "../usage.js";

const mostValues = 720;
const steps = { first: 15_000, last: 15_000 * 64 };

/** Memory is kept in KiB, and CPU in tenths of a millicore. */
const units = { memory: 1024, cpu: 0.1 };

export const history = z.object({
  stepMs: z.number().min(steps.first).max(steps.last),
  /** The number of the first value's step, counted from 1970. */
  first: z.int(),
  /** Null where nothing was measured. */
  values: z.array(z.number().min(0).nullable()).max(mostValues),
});
export type History = z.output<typeof history>;

/** A step keeps its peak of memory, since that is what gets a container killed, and one reading of CPU. */
function merged(resource: Resource, earlier: number | null | undefined, later: number | null): number | null {
  return resource === "memory" && earlier ? Math.max(earlier, later ?? 0) : (later ?? earlier ?? null);
}

export function withSample(resource: Resource, old: History | undefined, at: number, amount: number): History {
  let { stepMs, first, values } = old ?? { stepMs: steps.first, first: Math.floor(at / steps.first), values: [] };
  const stepIndex = (): number => Math.floor(at / stepMs) - first;
  while (stepIndex() >= mostValues && stepMs < steps.last) {
    const halved: History["values"] = [];
    for (const [index, value] of values.entries()) {
      const to = Math.floor((first + index) / 2) - Math.floor(first / 2);
      halved[to] = merged(resource, halved[to], value);
    }
    [stepMs, first, values] = [stepMs * 2, Math.floor(first / 2), halved];
  }
  const dropped = Math.max(stepIndex() + 1 - mostValues, 0);
  first += dropped;
  // A clock that has gone back adds to the last step.
  const next = values.slice(dropped);
  const index = Math.max(stepIndex(), next.length - 1, 0);
  while (next.length < index) next.push(null);
  next[index] = merged(resource, next[index], Math.ceil(amount / units[resource]));
  return { stepMs, first, values: next };
}

export function toSeries(resource: Resource, { stepMs, first, values }: History): Series {
  const known = values.flatMap((value, index) => (value === null ? [] : { value, at: (first + index) * stepMs }));
  return { times: known.map(({ at }) => at), values: known.map(({ value }) => value * units[resource]) };
}

/** From the first reading to the last, less the gaps. */
export function watchedMs({ stepMs, values }: History): number {
  return Math.max(values.filter((value) => value !== null).length - 1, 0) * stepMs;
}
