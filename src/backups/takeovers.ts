// A manager that recovers a fleet says so in the store, so that the one that was taken for lost stops if it comes back.
import { createHmac } from "node:crypto";
import { Readable } from "node:stream";
import { z } from "zod";
import { readAtMost } from "../host/files.js";
import { keyTime, takeoversPrefix, timeInKey } from "./layout.js";
import type { BackupStore } from "./store.js";

const schema = z.object({
  formatVersion: z.literal(1),
  at: z.iso.datetime(),
  /** The new manager's API, and the host from which it was reached there. */
  server: z.string(),
  host: z.string(),
  proofs: z.array(z.string()),
});
export type Takeover = Omit<z.output<typeof schema>, "formatVersion" | "proofs">;

/** Recipients are never in the store, so the right to write to the store is not enough to stop a manager. */
function proof({ at, server, host }: Takeover, recipient: string): string {
  return createHmac("sha256", recipient)
    .update(JSON.stringify([at, server, host]))
    .digest("hex");
}

export async function writeTakeover(
  store: BackupStore,
  installation: string,
  takeover: Takeover,
  recipients: string[],
): Promise<void> {
  const stored = { formatVersion: 1, ...takeover, proofs: recipients.map((one) => proof(takeover, one)) };
  const key = `${takeoversPrefix(installation)}${keyTime(Date.parse(takeover.at))}.json`;
  await store.put(key, Readable.from([Buffer.from(`${JSON.stringify(stored)}\n`)]));
}

/** The newest takeover that is later than `since`, and was made with one of these recipients' keys. */
export async function findTakeover(
  store: BackupStore,
  installation: string,
  since: number,
  recipients: string[],
): Promise<Takeover | undefined> {
  const later = (await store.list(takeoversPrefix(installation))).filter(({ key }) => timeInKey(key) > since);
  for (const { key } of later.toReversed()) {
    const found = parse(await readAtMost(await store.get(key), 65_536));
    const isProven = found && recipients.some((recipient) => found.proofs.includes(proof(found, recipient)));
    if (isProven && Date.parse(found.at) > since) return found;
  }
  return undefined;
}

function parse(file: Buffer | undefined): z.output<typeof schema> | undefined {
  try {
    return schema.parse(JSON.parse(String(file)));
  } catch {
    return undefined;
  }
}
