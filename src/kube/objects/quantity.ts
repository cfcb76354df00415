import { InputError } from "../../errors.js";

/** A quantity as a manifest holds it: `128Mi`, or a bare number such as `0.5`. */
export type Quantity = string | number;

const grammar = /^([+-]?)(?=\.?\d)(\d{0,64})(?:\.(\d{0,64}))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,3}))?$/;
const decimalSuffixes: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const billion = 10n ** 9n;
const largestBinary = (2n ** 63n - 1n) * billion;

export function isQuantity(value: unknown): value is Quantity {
  return (typeof value === "string" || typeof value === "number") && grammar.test(String(value));
}

/** The exact value in billionths. As in Kubernetes, anything finer rounds up, and `Ki` to `Ei` stop at 2^63 - 1. */
export function toNanos(quantity: Quantity): bigint {
  const match = grammar.exec(String(quantity));
  if (!match) {
    throw new InputError(`"${quantity}" is not a quantity. Write a number and a suffix, such as 128Mi, 2Gi or 250m.`);
  }
  const [, sign, whole = "", fraction = "", binary, decimal = "", exponent = "0"] = match;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(binary ? "KMGTPE".indexOf(binary) + 1 : 0);
  const shift = 9 - fraction.length + (decimalSuffixes[decimal] ?? Number(exponent));
  const nanos = shift >= 0 ? digits * 10n ** BigInt(shift) : divideUp(digits, 10n ** BigInt(-shift));
  const capped = binary && nanos > largestBinary ? largestBinary : nanos;
  return sign === "-" ? -capped : capped;
}

/** Whole bytes, rounded up as the kubelet and the scheduler do. */
export function toBytes(quantity: Quantity): number {
  return Number(divideUp(toNanos(quantity), billion));
}

/** Whole thousandths of a core, rounded up as the kubelet and the scheduler do. */
export function toMillicores(quantity: Quantity): number {
  return Number(divideUp(toNanos(quantity), 1_000_000n));
}

function divideUp(dividend: bigint, divisor: bigint): bigint {
  return dividend / divisor + (dividend % divisor > 0n ? 1n : 0n);
}
