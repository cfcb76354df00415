import { defaultReplicasOn } from "../../api/built-in-pools.js";
import { annotations } from "../../api/names.js";
import { requestedRevision } from "../../api/revisions.js";
import { minorVersion } from "../../api/versions.js";
import { backupBefore, canBackUp } from "../../domain/backups.js";
import { named } from "../../domain/parts.js";
import { expecting, stalled, waiting } from "../../domain/reasons/index.js";
import { currentCondition } from "../../kube/objects/conditions.js";
import { shortList } from "../../words.js";
import { backUp } from "../writes.js";
import type { SeenCluster } from "./observe.js";
import type { Need } from "./steps.js";

const askAgainMs = 10_000;

/** Moves the pinned release to the wanted one, once nothing in use would break, and there is a backup to go back to. */
export function upgrade(seen: SeenCluster): Need {
  const { cluster, release, inside, backups } = seen;
  const { metadata, status } = cluster;
  if (!release || release === status?.release) return {};
  if (!status?.release) {
    const defaultReplicas = seen.provider && defaultReplicasOn(seen.provider.spec.type);
    const volumesExpire = status?.volumesExpire ?? true;
    return { steps: [{ do: "pin-release", status: { release, defaultReplicas, volumesExpire } }] };
  }
  const isSameImage = status.release.version === release.version && status.release.image === release.image;
  if (isSameImage && status.release.bootstrapRevision >= requestedRevision(cluster)) {
    return {
      steps: [{ do: "pin-release", status: { release: { ...release, ...status?.release, chosen: release.chosen } } }],
    };
  }

  // Without its pods it can be neither asked nor backed up.
  if (seen.controlPlane.asleep) {
    const wayOut = `To wake it, run: sendan wake ${metadata.name}`;
    return { blocker: expecting("Asleep", `asleep, so its upgrade to ${release.version} waits. ${wayOut}`) };
  }
  if (seen.unreadyAddons?.length) {
    const cause = `its upgrade waits, since these add-ons have nothing for ${release.version}: ${shortList(seen.unreadyAddons)}`;
    const wayOut = `Ask an administrator to add the version to them, or keep ${status.release.version}`;
    return { blocker: stalled("AddonLacksVersion", `${cause}. ${wayOut}`), dueAt: seen.now + askAgainMs };
  }
  const mustCheck =
    minorVersion(release.version) > minorVersion(status.apiVersion ?? release.version) &&
    metadata.annotations?.[annotations.allowRemovedApis] !== release.version;
  const removed = mustCheck ? (inside?.removedApis ?? "its API does not answer") : [];
  if (typeof removed === "string") {
    const blocker = waiting("Unreachable", `waiting to ask the cluster which APIs are in use: ${removed}`);
    return { blocker, dueAt: seen.now + askAgainMs };
  }
  if (removed.length > 0) {
    const cause = `clients still use ${shortList(removed)}, which ${release.version} no longer serves`;
    const override = `kubectl annotate cluster ${metadata.name} ${annotations.allowRemovedApis}=${release.version}`;
    return { blocker: stalled("RemovedApisInUse", `${cause}. Move them on, then run: ${override}`) };
  }

  if (canBackUp(seen)) {
    // A Rollout asks for a revision without changing the spec, and so without a new generation.
    const revision = isSameImage ? `-revision-${release.bootstrapRevision}` : "";
    const wanted = backupBefore("upgrade", cluster, revision);
    const backup = named(backups, wanted);
    if (!backup) return { steps: [backUp(wanted, "taking a backup before the upgrade")] };
    if (!backup.status?.takenAt)
      return { blocker: waiting("BackingUp", `${backup.metadata.name}: ${currentCondition(backup).message}`) };
  }
  return {
    steps: [
      {
        do: "begin-upgrade",
        status: { release, previousRelease: isSameImage ? status.previousRelease : status.release },
        say: `upgrading to ${release.version}, image ${release.image}, revision ${release.bootstrapRevision}`,
      },
    ],
  };
}
