export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function mean(values: readonly number[]): number {
  return sum(values) / values.length;
}

/** `Math.max(...values)` overflows the stack on a long history. */
export function largest(values: readonly number[]): number {
  return values.reduce((most, value) => Math.max(most, value), -Infinity);
}

export function smallest(values: readonly number[]): number {
  return values.reduce((least, value) => Math.min(least, value), Infinity);
}

/** The smallest of the values that at least `share` of them do not pass. */
export function percentile(values: readonly number[], share: number): number {
  return Float64Array.from(values).sort()[Math.max(0, Math.ceil(share * values.length) - 1)] ?? Number.NaN;
}

/** Of an even number of values, the mean of the middle two. */
export function median(values: readonly number[]): number {
  const sorted = Float64Array.from(values).sort();
  return mean([...sorted.subarray((values.length - 1) >> 1, (values.length >> 1) + 1)]);
}

/** An estimate of the standard deviation that outliers do not move: the scaled median absolute deviation. */
export function spread(values: readonly number[]): number {
  const middle = median(values);
  return 1.4826 * median(values.map((value) => Math.abs(value - middle)));
}

/** The medians of `count` consecutive stretches of equal length. */
export function stretchMedians(values: readonly number[], count: number): number[] {
  const edge = (index: number) => Math.round((index * values.length) / count);
  return Array.from({ length: count }, (_, index) => median(values.slice(edge(index), edge(index + 1))));
}

export function differences(values: readonly number[]): number[] {
  return values.slice(1).map((value, index) => value - (values[index] ?? 0));
}
