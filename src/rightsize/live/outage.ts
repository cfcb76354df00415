import { Failure } from "../../errors.js";
import { ApiError } from "../../kube/client/transport.js";
import { pause } from "../../time.js";

const longestOutageMs = 60_000;

/** Reads again until it works, so that a run of hours outlives a restart of the API server or of a kubelet. */
export async function retryDuringOutage<T>(read: () => Promise<T>): Promise<T> {
  const deadline = Date.now() + longestOutageMs;
  for (;;) {
    try {
      return await read();
    } catch (error) {
      if (!isTransient(error) || Date.now() > deadline) throw error;
      await pause(1000);
    }
  }
}

function isTransient(error: unknown): boolean {
  if (!(error instanceof Failure)) return false;
  const answer = error.cause instanceof ApiError ? error.cause : error;
  return !(answer instanceof ApiError) || answer.code >= 500 || answer.code === 429;
}
