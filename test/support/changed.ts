import { isRecord } from "../../src/kube/objects/merge-patch.js";

/** A copy with a JSON merge patch applied: objects merge, `null` removes a field, and all else replaces. */
export function changed(original, patch) {
  if (!isRecord(patch)) return patch;
  const fields = Object.entries(patch).map(([key, value]) => [key, changed(original?.[key], value)]);
  return Object.fromEntries(
    Object.entries({ ...original, ...Object.fromEntries(fields) }).filter(([, value]) => value !== null),
  );
}
