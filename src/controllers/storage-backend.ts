import { systemNamespace } from "../api/names.js";
import type { Provider } from "../api/provider.js";
import type { StorageTenant } from "../api/storage-tenant.js";
import { stalled, waiting } from "../domain/reasons/index.js";
import type { Store } from "../kube/client/store.js";
import { NotYet } from "../kube/objects/conditions.js";
import { CloudError, type Tags } from "../providers/drivers.js";
import { connectStorage, type StorageEndpoint } from "../providers/remote/storage.js";
import { type Account, formatSize, type HeldAccount, type StorageFacts, usedBytes } from "../providers/storage.js";
import { parseDuration } from "../time.js";
import { counted } from "../words.js";
import type { Context } from "./context.js";
import { readSecret } from "./secrets.js";

/** A Provider's storage backend, as it answered a moment ago. */
export interface Backend {
  endpoint: StorageEndpoint;
  facts: StorageFacts;
  accounts: HeldAccount[];
  pollMs: number;
}

export type AccountStep = { say?: string } & (
  | { do: "set-account"; account: Account }
  | { do: "delete-account"; id: string }
);

const againMs = 2000;

function readEndpoint(store: Store, { metadata, spec }: Provider): StorageEndpoint {
  if (!spec.storage) {
    throw new NotYet(stalled("NoStorage", `the Provider ${metadata.name} has no spec.storage. Put it back.`, againMs));
  }
  const { url, ca, token } = readSecret(store, spec.storage.secret) ?? {};
  if (url && ca && token) return { url: url.trim(), ca, token: token.trim() };
  const message = `there is no Secret ${systemNamespace}/${spec.storage.secret} with url, ca and token`;
  throw new NotYet(stalled("NoCredentials", message, againMs));
}

/** Lists this installation's accounts that carry the tags. `pinned` is the ID of the backend that they should be on. */
export async function queryBackend(
  context: Context,
  provider: Provider,
  tags: Tags,
  pinned?: string,
): Promise<Backend> {
  const endpoint = readEndpoint(context.store, provider);
  const driver = connectStorage(endpoint);
  const { installation } = context.clouds;
  const [facts, accounts] = await Promise.all([
    driver.describe(),
    driver.listAccounts({ installation, ...tags }),
  ]).catch((error) => {
    if (!(error instanceof CloudError)) throw error;
    const condition = error.kind === "unavailable" ? waiting : stalled;
    throw new NotYet(condition("StorageUnavailable", error.message, againMs));
  });
  if (pinned !== undefined && pinned !== facts.id) {
    const cause = `the volumes are on the backend ${pinned}, but the one at ${endpoint.url} is ${facts.id}`;
    const wayOut = "Put the old one back or, if it is lost for good, have an administrator run: sendan storage recover";
    throw new NotYet(stalled("WrongBackend", `${cause}. ${wayOut}`, againMs));
  }
  return { endpoint, facts, accounts, pollMs: parseDuration(provider.spec.storage?.pollEvery ?? "10s") };
}

export function changeAccount({ endpoint }: Backend, step: AccountStep): Promise<void> {
  const driver = connectStorage(endpoint);
  return step.do === "set-account" ? driver.setAccount(step.account) : driver.deleteAccount(step.id);
}

export function accountUsage(
  account: HeldAccount | undefined,
): Pick<NonNullable<StorageTenant["status"]>, "used" | "volumes" | "snapshots"> {
  const { volumes = [], snapshots = [] } = account ?? {};
  return {
    used: {
      capacity: formatSize(usedBytes(volumes)),
      volumes: volumes.length,
      snapshotCapacity: formatSize(usedBytes(snapshots)),
      snapshots: snapshots.length,
    },
    volumes: volumes.map(({ id, claim, bytes, keptUntil }) => ({
      id,
      ...(claim && { claim }),
      size: formatSize(bytes),
      ...(keptUntil && { keptUntil }),
    })),
    snapshots: snapshots.map(({ id, owner, bytes }) => ({ id, ...(owner && { owner }), size: formatSize(bytes) })),
  };
}

export const holdsNothing = ({ volumes, snapshots = [] }: HeldAccount): boolean =>
  volumes.length + snapshots.length === 0;

/** `2 volumes (3Gi)`, or `2 volumes (3Gi) and 1 snapshot`. */
export function describeVolumes({ volumes, snapshots = [] }: HeldAccount): string {
  const more = snapshots.length > 0 ? ` and ${counted(snapshots.length, "snapshot")}` : "";
  return `${counted(volumes.length, "volume")} (${formatSize(usedBytes(volumes))})${more}`;
}
