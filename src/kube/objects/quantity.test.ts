import fc from "fast-check";
import { expect, test } from "vitest";
import { isQuantity, toBytes, toMillicores, toNanos } from "./quantity.js";

test.each([
  ["128Mi", 134_217_728_000_000_000n],
  ["128M", 128_000_000_000_000_000n],
  ["1.5Ki", 1_536_000_000_000n],
  ["250m", 250_000_000n],
  ["-.25", -250_000_000n],
  ["2E", 2n * 10n ** 27n],
  ["2E3", 2n * 10n ** 12n],
  [0.1, 100_000_000n],
  ["7.2n", 8n],
  ["1e-900", 1n],
  ["16Ei", (2n ** 63n - 1n) * 10n ** 9n],
])("reads %s exactly", (quantity, nanos) => {
  expect(toNanos(quantity)).toBe(nanos);
});

test.each(["", ".", "Mi", "128mi", "128MB", "1K", "1 Gi", "1,5Gi", "1e", "1e99999", "1Mi\n"])("refuses %j", (text) => {
  expect(isQuantity(text)).toBe(false);
  expect(() => toNanos(text)).toThrow("is not a quantity");
});

test("rounds bytes and millicores up", () => {
  expect([toBytes("300m"), toBytes("0.1Gi"), toMillicores("1.1"), toMillicores("1500u")]).toEqual([
    1, 107_374_183, 1100, 2,
  ]);
});

test("gives one value for every spelling of an amount", () => {
  const property = fc.property(fc.bigInt({ min: 0n, max: 10n ** 12n }), (count) => {
    const spellings = [`${count}Mi`, `${count * 1024n}Ki`, `${count * 1_048_576n}000m`, `${count * 1_048_576n}0e-1`];
    expect(new Set(spellings.map(toNanos))).toEqual(new Set([count * 1_048_576n * 10n ** 9n]));
  });
  fc.assert(property, { seed: 1 });
});
