import { pause } from "../../time.js";
import type { Client } from "../client/client.js";
import { untilAborted } from "../client/transport.js";
import { type Lease, Leases } from "../objects/kinds.js";
import { microTimestamp, type Ref } from "../objects/objects.js";

export interface Candidate {
  client: Client;
  lease: Ref;
  identity: string;
  leaseSeconds?: number;
  onError?: (error: unknown) => void;
}

/**
 * Waits for the Lease, then runs `lead` with a signal that aborts when `stop` does or the Lease cannot be renewed.
 * A leader gives up after two thirds of the Lease's time, well before another may take it. Candidates time the Lease by
 * their own clocks, from when they saw it change, so clocks need not agree.
 */
export async function whileLeading(
  candidate: Candidate,
  stop: AbortSignal,
  lead: (leading: AbortSignal) => Promise<void>,
): Promise<void> {
  const { client, leaseSeconds = 15, onError } = candidate;
  const leaseMs = leaseSeconds * 1000;
  const claim = claimer(candidate, leaseSeconds);
  const termMs = (leaseMs * 2) / 3;
  // A term counts from the asking, since others may have seen the write long before its reply arrives.
  const attempt = async (): Promise<{ lease: Lease; leftMs: number } | undefined> => {
    const askedAt = performance.now();
    const lease = await untilAborted(AbortSignal.timeout(Math.ceil(termMs)), claim()).catch(
      (error) => void onError?.(error),
    );
    return lease && { lease, leftMs: askedAt + termMs - performance.now() };
  };

  let held = await attempt();
  while (!held) {
    await pause(leaseMs / 15, stop);
    if (stop.aborted) return;
    held = await attempt();
  }

  const term = new AbortController();
  const leading = AbortSignal.any([stop, term.signal]);
  const lose = (): void => term.abort(new Error("lost the Lease"));
  let expiry = setTimeout(lose, held.leftMs);
  const renewing = (async () => {
    for (await pause(leaseMs / 6, term.signal); !term.signal.aborted; await pause(leaseMs / 6, term.signal)) {
      const renewed = await attempt();
      if (!renewed) continue;
      held = renewed;
      clearTimeout(expiry);
      expiry = setTimeout(lose, held.leftMs);
    }
  })();
  try {
    await lead(leading);
  } finally {
    term.abort();
    await renewing;
    clearTimeout(expiry);
    const released = { ...held.lease, spec: { ...held.lease.spec, holderIdentity: undefined } };
    await client.replace(Leases, released, { signal: AbortSignal.timeout(2000) }).catch(onError ?? (() => {}));
  }
}

/** Each call takes or renews the Lease if it may, and answers with the Lease if it did. */
function claimer({ client, lease, identity }: Candidate, leaseSeconds: number): () => Promise<Lease | undefined> {
  let seen: { version?: string; at: number } = { at: 0 };
  return async () => {
    const current = await client.get(Leases, lease);
    const now = microTimestamp(Date.now());
    const ours = { holderIdentity: identity, leaseDurationSeconds: leaseSeconds, renewTime: now };
    if (!current) return client.create(Leases, { metadata: lease, spec: { ...ours, acquireTime: now } });

    const version = current.metadata.resourceVersion;
    if (version !== seen.version) seen = { version, at: performance.now() };
    const { holderIdentity, leaseDurationSeconds = leaseSeconds, acquireTime } = current.spec ?? {};
    const renewing = holderIdentity === identity;
    if (!renewing && holderIdentity && performance.now() - seen.at < leaseDurationSeconds * 1000) return undefined;
    return client.replace(Leases, { ...current, spec: { ...ours, acquireTime: renewing ? acquireTime : now } });
  };
}
