import type { Cluster } from "../api/cluster.js";
import type { Release } from "../api/cluster-status.js";
import type { Provider } from "../api/provider.js";
import { requestedRevision } from "../api/revisions.js";
import { bootstrapRevision } from "../api/versions.js";

/**
 * The release that the spec asks for. The pinned one holds until another version, image or revision is asked for, so
 * that neither a new default image in the Provider nor a new Sendan replaces any machine.
 */
export function wantedRelease(cluster: Cluster, provider: Pick<Provider, "status">): Release | undefined {
  const { spec, status } = cluster;
  const { version } = spec;
  const chosen = spec.image !== undefined;
  const pinned = [status?.release, status?.previousRelease].find(
    (release) => release?.version === version && (chosen ? release.image === spec.image : !release.chosen),
  );
  const requested = requestedRevision(cluster);
  if (pinned) return pinned.bootstrapRevision < requested ? { ...pinned, bootstrapRevision } : pinned;
  const image = spec.image ?? provider.status?.images?.find((offered) => offered.version === version)?.name;
  return image === undefined ? undefined : { version, image, bootstrapRevision, chosen };
}

/** What of a release a machine is made from. */
export type Build = Pick<Release, "version" | "image" | "bootstrapRevision">;

export function sameBuild(a: Build, b: Build): boolean {
  return a.version === b.version && a.image === b.image && a.bootstrapRevision === b.bootstrapRevision;
}
