// What an Addon has for each Kubernetes version.
import type { Addon } from "../api/addon.js";

type Entry = NonNullable<Addon["spec"]["versions"]>[number];

export function entryFor({ spec }: Addon, version: string): Entry | undefined {
  return spec.versions?.find((entry) => `${version}.`.startsWith(`${entry.version}.`));
}

function isCompleteFor(addon: Addon, version: string): boolean {
  const entry = entryFor(addon, version);
  const manifests = entry?.manifests ?? addon.spec.manifests;
  if (manifests === undefined) return false;
  const values = { ...addon.spec.values, ...entry?.values };
  return [...manifests.matchAll(/\{\{ *values\.([\w.-]+) *\}\}/g)].every(([, name = ""]) =>
    Object.hasOwn(values, name),
  );
}

/** The names of those that an upgrade would leave without manifests or a value. One that is broken already is not. */
export function brokenByUpgrade(addons: Addon[], from: string, to: string): string[] {
  return addons
    .filter((addon) => isCompleteFor(addon, from) && !isCompleteFor(addon, to))
    .map(({ metadata }) => metadata.name);
}
