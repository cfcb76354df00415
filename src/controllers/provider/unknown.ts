// Whole clusters that the manager has no record of, as after it is restored from a backup that is older than they are.
import { annotations } from "../../api/names.js";
import type { Provider } from "../../api/provider.js";
import { groupBy } from "../../group-by.js";
import { counted } from "../../words.js";
import { type Owned, ownerTags } from "../clouds.js";

export interface UnknownCluster {
  id: string;
  /** Of its servers and load balancers. */
  names: string[];
}

const namesShown = 10;

/**
 * A cluster always has a load balancer, and security groups or machines beside it. What a create leaves behind when it
 * lands after its cluster's deletion has one owner, and is swept like any orphan.
 */
export function unknownClusters(provider: Provider, unowned: Owned[], knownIds: Set<string>): UnknownCluster[] {
  const released = provider.metadata.annotations?.[annotations.sweep]?.split(/[\s,]+/) ?? [];
  return [...groupBy(unowned, (owned) => ownerTags(owned)?.cluster ?? "")]
    .filter(([id]) => id && !knownIds.has(id) && !released.includes(id))
    .filter(([, parts]) => parts.length > 1 && parts.some(({ balancers }) => balancers.length > 0))
    .map(([id, parts]) => {
      const names = parts.flatMap(({ servers, balancers }) => [...servers, ...balancers]).map(({ name }) => name);
      return { id, names: names.sort().slice(0, namesShown) };
    })
    .sort((a, b) => a.id.localeCompare(b.id));
}

/** What to tell an administrator about them, if there are any. */
export function unknownWarning({ metadata }: Provider, unknown: UnknownCluster[]): string | undefined {
  const [first] = unknown;
  if (!first) return undefined;
  const cause = `it leaves ${counted(unknown.length, "cluster")} running that this manager does not know`;
  const command = `kubectl annotate --overwrite provider ${metadata.name} ${annotations.sweep}=${first.id}`;
  return `${cause}. To take one back, see: sendan manager recover --help. To delete the one with ${first.names.join(", ")}, run: ${command}`;
}
