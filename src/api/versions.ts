export function minorVersion(version: string): number {
  return Number(version.split(".")[1]);
}

/** Oldest first. */
export function byVersion(a: string, b: string): number {
  return minorVersion(a) - minorVersion(b) || Number(a.split(".")[2] ?? 0) - Number(b.split(".")[2] ?? 0);
}

/** The version of admissionregistration.k8s.io in which a release has mutating admission policies at their most mature. */
export function mutatingPolicyVersion(version: string): "v1alpha1" | "v1beta1" | "v1" {
  const minor = minorVersion(version);
  if (minor >= 36) return "v1";
  return minor >= 34 ? "v1beta1" : "v1alpha1";
}

/** `1.34` for 1.34.3. */
export const minorName = (version: string): string => `1.${minorVersion(version)}`;

/** The last day on which each minor version gets fixes, as far as this Sendan knows. A Provider can add to them. */
export const endsOfLife: Record<string, string> = {
  "1.32": "2026-02-28",
  "1.33": "2026-06-28",
  "1.34": "2026-10-27",
  "1.35": "2027-02-28",
  "1.36": "2027-06-28",
};

/**
 * The revision of the units and settings in src/bootstrap, whose revision.test.ts pins them to it. There is one
 * renderer, so a machine that is healed gets the newest beside peers that have the one before: the two must work together.
 */
export const bootstrapRevision = 2;
