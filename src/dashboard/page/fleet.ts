import { useRef, useState } from "preact/hooks";
import { messageOf } from "../../errors.js";
import type { ClusterRow, FleetUpdate, Rights } from "../model.js";
import { call, Refusal, useRepeated } from "./server.js";

export interface Fleet extends Pick<FleetUpdate, "rights" | "rollouts" | "measuring" | "outage"> {
  /** By tenant, then name. */
  clusters: ClusterRow[];
  /** The server does not take this page's token. */
  lockedOut?: boolean;
}

export type LoadedFleet = Fleet & { rights: Rights };

const empty: Fleet = { clusters: [], rollouts: [], measuring: 0 };
const inOrder = new Intl.Collator("en", { numeric: true }).compare;

export function useFleet(): Fleet {
  const [fleet, setFleet] = useState(empty);
  const since = useRef(0);
  useRepeated(async () => {
    try {
      const update = await call<FleetUpdate>(`fleet?since=${since.current}`);
      since.current = update.revision;
      setFleet((old) => ({ ...update, clusters: merged(old.clusters, update) }));
    } catch (error) {
      // The next answer may come from a restarted dashboard, whose revisions start again, so the whole list is asked
      // for.
      since.current = 0;
      const lockedOut = error instanceof Refusal && error.status === 401;
      setFleet((old) => (lockedOut ? { ...empty, lockedOut } : { ...old, outage: messageOf(error) }));
    }
  }, 1000);
  return fleet;
}

function merged(old: ClusterRow[], { whole, clusters }: FleetUpdate): ClusterRow[] {
  if (!whole && clusters.length === 0) return old;
  const byKey = new Map([...(whole ? [] : old), ...clusters].map((row) => [row.key, row]));
  return [...byKey.values()].sort((a, b) => inOrder(a.tenant, b.tenant) || inOrder(a.name, b.name));
}
