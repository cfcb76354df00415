import { createHash } from "node:crypto";
import { memoize } from "../memoize.js";
import type { Addon } from "./addon.js";

/** What a Rollout brings to clusters. An Addon's selectors and relations always apply at once. */
export type Edition = Pick<Addon["spec"], "manifests" | "values" | "versions" | "secret">;

export function editionContents({ spec: { manifests, values, versions, secret } }: { spec: Edition }): Edition {
  return { manifests, values, versions, secret };
}

/** Names an Addon's present contents. Putting earlier contents back gives their name again. */
export const editionName = memoize((addon: Addon): string => {
  const contents = JSON.stringify(editionContents(addon));
  return createHash("sha256").update(contents).digest("hex").slice(0, 12);
});
