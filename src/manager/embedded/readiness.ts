import { statSync } from "node:fs";
import { Failure, messageOf } from "../../errors.js";
import { describeLog } from "../../host/logs.js";
import { isRunning } from "../../host/processes.js";
import { waitFor } from "../../time.js";
import { describeEtcdDamage, describeFullDisk } from "./diagnosis.js";
import type { Home } from "./home.js";
import { logFile, pidFile, type ServiceName } from "./services.js";

const timeoutMs = 180_000;
const mostStarts = 4;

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
      if (written && times.add(written).size > mostStarts) giveUp(name, `${name} ends as soon as it starts`);
    }
    return probe();
  };
  try {
    return await waitFor(service, watching, { timeoutMs, signal: givenUp.signal });
  } catch (error) {
    giveUp(service, messageOf(error));
    throw givenUp.signal.reason;
  }
}
