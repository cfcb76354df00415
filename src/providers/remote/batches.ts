import { batcher } from "../../concurrency.js";
import { CloudError } from "../drivers.js";
import { type Call, maxRequestBytes, type Reply } from "./protocol.js";

/** Sends the calls that are made at one moment in one request. That suits only a cloud that answers every call at once. */
export function inBatches(call: Call): Call {
  const add = batcher((calls: Parameters<Call>[]) => call("batch/run", [calls]) as Promise<Reply[]>, {
    // In characters, each of which may take three bytes.
    capacity: maxRequestBytes / 4,
    size: (one) => JSON.stringify(one).length,
    gather: () => new Promise(setImmediate),
    overlap: true,
  });
  return async (name, args) => {
    const { result: replies, index } = await add([name, args]);
    const { result, error } = replies[index] ?? {};
    if (error) throw new CloudError(error.kind, error.message);
    return result;
  };
}
