/** The first address of a range in CIDR form, as a number, and how many it has. A bare address is a range of one. */
function parseRange(range: string): { first: number; size: number } {
  const [address = "", bits = "32"] = range.split("/");
  const size = 2 ** (32 - Number(bits));
  const number = address.split(".").reduce((sum, octet) => sum * 256 + Number(octet), 0);
  return { first: number - (number % size), size };
}

/** Each side is a range, or one address. */
export function overlaps(one: string, other: string): boolean {
  const [a, b] = [parseRange(one), parseRange(other)];
  return a.first < b.first + b.size && b.first < a.first + a.size;
}

/** The addresses of a range, without its network and broadcast addresses. */
export function addressesIn(range: string): string[] {
  const { first, size } = parseRange(range);
  const toText = (number: number) => [24, 16, 8, 0].map((shift) => (number >>> shift) & 255).join(".");
  return Array.from({ length: size - 2 }, (_, index) => toText(first + 1 + index));
}
