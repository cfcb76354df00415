/** The first address of a range in CIDR form, as a number, and how many it has. A bare address is a range of one. */
function parseRange(range: string): { first: number; size: number } {
  const [address = "", bits = "32"] = range.split("/");
  const size = 2 ** (32 - Number(bits));
  const number = address.split(".").reduce((sum, octet) => sum * 256 + Number(octet), 0);
  return { first: number - (number % size), size };
}

const toText = (number: number): string => [24, 16, 8, 0].map((shift) => (number >>> shift) & 255).join(".");

/** `10.0.0.0` for `10.0.0.5/8`. */
export function networkAddress(range: string): string {
  return toText(parseRange(range).first);
}

/** A locally administered MAC address that follows from an IPv4 one, so that nobody has to hand it out. */
export function macAddress(address: string): string {
  return ["02", "53", ...address.split(".").map((part) => Number(part).toString(16).padStart(2, "0"))].join(":");
}

/** Each side is a range, or one address. */
export function overlaps(one: string, other: string): boolean {
  const [a, b] = [parseRange(one), parseRange(other)];
  return a.first < b.first + b.size && b.first < a.first + a.size;
}

/** The addresses of a range, without its network and broadcast addresses. */
export function addressesIn(range: string): string[] {
  const { first, size } = parseRange(range);
  return Array.from({ length: size - 2 }, (_, index) => toText(first + 1 + index));
}
