// Installations may share one cache, so pruning it heeds every home on this host.
import { dirname } from "node:path";
import { readIfPresent, spareFile } from "../../host/files.js";
import { pruneImages } from "../../images/prune.js";
import { cloudFolders } from "../../providers/local/ranges.js";
import { stateFile } from "../../providers/local/state.js";
import { type Home, homeAt } from "./home.js";

/** A cloud's state names the layers of its machines, running or not, and a home's settings name the manager's etcd. */
export function recordsOfClouds(folders: string[]): string[] {
  const files = folders.flatMap((cloud) => [
    stateFile(cloud),
    spareFile(stateFile(cloud)),
    homeAt(dirname(cloud)).settings,
  ]);
  return files.flatMap((file) => readIfPresent(file) ?? []);
}

export function pruneCache(home: Home): Promise<string[]> {
  return pruneImages(() => recordsOfClouds([home.cloud, ...cloudFolders()]));
}
