export function minorVersion(version: string): number {
  return Number(version.split(".")[1]);
}

/** Oldest first. */
export function byVersion(a: string, b: string): number {
  return minorVersion(a) - minorVersion(b) || Number(a.split(".")[2] ?? 0) - Number(b.split(".")[2] ?? 0);
}

/**
 * The revision of the units and settings in src/bootstrap, whose revision.test.ts pins them to it. There is one
 * renderer, so a machine that is healed gets the newest beside peers that have the one before: the two must work together.
 */
export const bootstrapRevision = 2;
