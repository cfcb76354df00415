import { createHash } from "node:crypto";
import type { Addon } from "./addon.js";

/** What a Rollout brings to clusters. An Addon's selectors and relations always apply at once. */
export type Edition = Pick<Addon["spec"], "manifests" | "values" | "versions" | "secret">;

export function editionContents({ spec: { manifests, values, versions, secret } }: Addon): Edition {
  return { manifests, values, versions, secret };
}

const digests = new WeakMap<Addon["spec"], string>();

/** Names an Addon's present contents. Putting earlier contents back gives their name again. */
export function editionName(addon: Addon): string {
  const digest =
    digests.get(addon.spec) ??
    createHash("sha256")
      .update(JSON.stringify(editionContents(addon)))
      .digest("hex")
      .slice(0, 12);
  digests.set(addon.spec, digest);
  return digest;
}
