import { randomBytes, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { z } from "zod";
import { createAuthority } from "../../bootstrap/pki.js";
import { parseDuration } from "../../time.js";
import type { StorageEndpoint } from "../remote/storage.js";
import { type Layout, storageLayout } from "./layout.js";
import { readRecord, writeRecord } from "./records.js";

/** The authority's key lies beside the server's, so renewing would add no safety, only a way to lose the volumes. */
export const certificateLifetimeMs = parseDuration("36500d");

const schema = z.object({
  id: z.string(),
  url: z.url(),
  token: z.string(),
  authority: z.object({ cert: z.string(), key: z.string() }),
});
export type Identity = z.output<typeof schema>;

/** Made at the first start. Only the URL ever changes. */
export async function ensureIdentity(layout: Layout, url: string): Promise<Identity> {
  const known = existsSync(layout.identity) ? readRecord(layout.identity, schema) : undefined;
  if (known?.url === url) return known;
  const identity = {
    id: known?.id ?? randomUUID(),
    url,
    token: known?.token ?? randomBytes(32).toString("base64url"),
    authority: known?.authority ?? (await createAuthority("sendan-storage", certificateLifetimeMs)),
  };
  await writeRecord(layout.identity, identity);
  return identity;
}

/** The administrator's credentials for the backend in the folder. Undefined before its first start. */
export function readStorageEndpoint(folder: string): StorageEndpoint | undefined {
  const file = storageLayout(folder).identity;
  if (!existsSync(file)) return undefined;
  const { url, token, authority } = readRecord(file, schema);
  return { url, token, ca: authority.cert };
}
