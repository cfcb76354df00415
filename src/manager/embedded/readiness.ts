import { statSync } from "node:fs";
import { Failure, InputError, messageOf } from "../../errors.js";
import { describeLog } from "../../host/logs.js";
import { type Patience, waitWhileWorking } from "../../host/patience.js";
import { isRunning, runningProcess } from "../../host/processes.js";
import { ApiError, type Connection, unhurriedMs } from "../../kube/client/transport.js";
import { describeEtcdDamage, describeFullDisk } from "./diagnosis.js";
import type { Home } from "./home.js";
import { logFile, pidFile, type ServiceName } from "./services.js";

const mostQuickEnds = 4;

/** The supervisor starts a service that ends at once again within this time, whatever its backoff. */
const quickMs = 15_000;

/** How many of a service's starts, given by their times in order, ended at once. A slow host's take longer to fail. */
export function quickEnds(starts: number[]): number {
  return starts.filter((time, index) => (starts[index + 1] ?? Infinity) - time < quickMs).length;
}

/** A wait for these services goes on while any of them works. */
export function patienceFor(home: Home, names: readonly ServiceName[], idleMs?: number): Patience {
  return { workers: () => names.map((name) => runningProcess(pidFile(home, name))?.pid), idleMs };
}

export function unhurried(connection: Connection): Connection {
  return { ...connection, timeoutMs: unhurriedMs };
}

/** Whether trying again would only give the same error. */
export function isFinal(error: unknown): boolean {
  if (error instanceof ApiError) return error.code < 500 && error.code !== 429;
  return error instanceof InputError || !(error instanceof Failure);
}

/** Repeats calls to an API server that is too busy to answer, or restarts. They must be safe to repeat. */
export async function untilAnswered<T>(patience: Patience, calls: () => Promise<T>): Promise<T> {
  const refused = new AbortController();
  const attempt = () =>
    calls().then(
      (result) => ({ result }),
      (error) => {
        if (isFinal(error)) refused.abort(error);
        throw error;
      },
    );
  const options = { ...patience, intervalMs: 1000, signal: refused.signal };
  return (await waitWhileWorking("the API server", attempt, options)).result;
}

/**
 * Waits until `probe` passes. It gives up early, with the right log, when the service or one that it needs keeps
 * ending, or when the supervisor has ended.
 */
export async function untilServiceReady<T>(
  home: Home,
  [service, ...needed]: [ServiceName, ...ServiceName[]],
  probe: () => Promise<T>,
): Promise<T> {
  const starts = new Map([...needed, service].map((name) => [name, new Set<number>()]));
  const givenUp = new AbortController();
  const giveUp = (name: ServiceName, why: string): void => {
    const cause = describeFullDisk(home) ?? (starts.has("etcd") ? describeEtcdDamage(home) : undefined);
    givenUp.abort(
      new Failure(cause ?? `${why}. ${describeLog(logFile(home, name))}\nPut that right, then run: sendan up`),
    );
  };

  const watching = () => {
    if (!isRunning(pidFile(home, "supervisor"))) giveUp("supervisor", "the supervisor ended");
    for (const [name, times] of starts) {
      const written = statSync(pidFile(home, name), { throwIfNoEntry: false })?.mtimeMs;
      if (written && quickEnds([...times.add(written)]) >= mostQuickEnds)
        giveUp(name, `${name} ends as soon as it starts`);
    }
    return probe();
  };
  try {
    const patience = patienceFor(home, [service, ...needed], 180_000);
    return await waitWhileWorking(service, watching, { ...patience, signal: givenUp.signal });
  } catch (error) {
    giveUp(service, messageOf(error));
    throw givenUp.signal.reason;
  }
}
