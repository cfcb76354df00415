// Calls that are made at one moment travel in one request. It suits a cloud that answers every call at once.
import { CloudError } from "../drivers.js";
import { type Call, maxRequestBytes, type Reply } from "./protocol.js";

interface Batch {
  calls: [name: string, args: unknown[]][];
  length: number;
  replies: Promise<Reply[]>;
}

/** In characters, each of which may take three bytes. */
const fullAt = maxRequestBytes / 4;

export function inBatches(call: Call): Call {
  let open: Batch | undefined;
  const begin = (): Batch => {
    const calls: Batch["calls"] = [];
    const replies = new Promise(setImmediate).then(() => {
      if (open?.calls === calls) open = undefined;
      return call("batch/run", [calls]) as Promise<Reply[]>;
    });
    return { calls, length: 0, replies };
  };
  return async (name, args) => {
    const { length } = JSON.stringify(args);
    if (!open || open.length + length > fullAt) open = begin();
    open.length += length;
    const index = open.calls.push([name, args]) - 1;
    const { result, error } = (await open.replies)[index] ?? {};
    if (error) throw new CloudError(error.kind, error.message);
    return result;
  };
}
