// Each step on restored data leaves the ID of its restore in etcd as it ends, so the mark is lost whenever the data is.
import { base64 } from "../../kube/client/etcd-entries.js";
import type { Transport } from "../../kube/client/transport.js";

type Step = "replay" | "revocations";

interface Outcome {
  header: { revision: string };
  succeeded?: boolean;
}

export function transact(etcd: Transport, body: object): Promise<Outcome> {
  return etcd.json({ method: "POST", path: "/v3/kv/txn", body, timeoutMs: 60_000 });
}

export function mark(step: Step, restoreId: string): { key: string; value: string } {
  return { key: base64(`sendan/${step}`), value: base64(restoreId) };
}

export async function hasMark(etcd: Transport, step: Step, restoreId: string): Promise<boolean> {
  return (await transact(etcd, { compare: [{ ...mark(step, restoreId), target: "VALUE" }] })).succeeded ?? false;
}
