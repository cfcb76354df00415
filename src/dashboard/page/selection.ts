// Which clusters the fleet page shows, and what they add up to.
import { byVersion } from "../../api/versions.js";
import { states } from "../../client/views/model.js";
import type { ClusterRow } from "../model.js";

export const filterKeys = ["state", "tenant", "version", "provider"] as const;

/** Every word of `search` must occur in a cluster's name, tenant, labels, versions, Provider or message. */
export function selected(clusters: ClusterRow[], query: URLSearchParams): ClusterRow[] {
  const words = query.get("search")?.toLowerCase().split(/\s+/).filter(Boolean) ?? [];
  const filters = filterKeys.filter((key) => query.get(key));
  return clusters.filter((row) => {
    const text = [row.key, row.version, row.wantedVersion, row.provider, row.message, ...row.labels].join(" ");
    return (
      filters.every((key) => row[key] === query.get(key)) && words.every((word) => text.toLowerCase().includes(word))
    );
  });
}

type Order = (a: ClusterRow, b: ClusterRow) => number;

/** Ties keep the order by tenant and name. */
export const orders = {
  state: (a, b) => states.indexOf(a.state) - states.indexOf(b.state),
  name: (a, b) => a.name.localeCompare(b.name, "en"),
  tenant: () => 0,
  version: (a, b) => byVersion(a.version, b.version),
  machines: (a, b) => wantedMachines(b) - wantedMachines(a),
  memory: (a, b) => unusedBytes(b) - unusedBytes(a),
} satisfies Record<string, Order>;
export type OrderName = keyof typeof orders;

export function orderIn(query: URLSearchParams): OrderName {
  const name = query.get("sort") ?? "";
  return Object.hasOwn(orders, name) ? (name as OrderName) : "state";
}

function unusedBytes({ memory: { requestedBytes = 0, usedBytes } = { at: "" } }: ClusterRow): number {
  return usedBytes === undefined ? Number.MIN_SAFE_INTEGER : requestedBytes - usedBytes;
}

export function wantedMachines(row: ClusterRow): number {
  return total(Object.values(row.wantedMachines), Number);
}

export function total<T>(items: T[], amount: (item: T) => number | undefined): number {
  return items.reduce((sum, item) => sum + (amount(item) ?? 0), 0);
}

/** Newest first. */
export function versionsIn(clusters: ClusterRow[]): string[] {
  return [...new Set(clusters.map(({ version }) => version))].sort(byVersion).reverse();
}
