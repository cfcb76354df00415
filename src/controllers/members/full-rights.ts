// Owners get every right, and with that every Secret. The steps to it leave no moment in which one of the system's is open.
import type { Cluster } from "../../api/cluster.js";
import {
  guardedRevision,
  guardrailsAddon,
  namespaceOfRole,
  readableLabel,
  rewritesAddon,
} from "../../api/guardrails.js";
import { runningRevision } from "../../api/revisions.js";
import {
  fullRightsName,
  plainSystemSecrets,
  type Stage,
  sealedOnlyName,
  secretsAnnotation,
  stageOf,
} from "../../domain/owner-rights.js";
import { isDeleting, namespacedName } from "../../kube/objects/objects.js";
import { shortList } from "../../words.js";
import type { Grant } from "../../workload-cluster/members.js";
import { binding } from "./grants.js";
import type { MembersStep, SeenMembers } from "./seen.js";

/** What to do next or, if nothing can be done, why owners' rights stay limited. It is empty once they are full. */
export interface Progress {
  steps?: MembersStep[];
  limitedBy?: string;
}

export function towardsFullRights(seen: SeenMembers): Progress {
  const { cluster, tenant, inventory, controlPlane } = seen;
  const rights = stageOf(inventory, fullRightsName);
  const secrets = stageOf(inventory, sealedOnlyName);
  if (rights === "sealed") return secrets === "sealed" ? {} : { steps: [grant(sealedOnly("sealed"))] };

  const plain = plainSystemSecrets(inventory);
  const hadPlainSecrets = cluster.status?.members?.hadPlainSecrets;
  if (!hadPlainSecrets && (plain.length > 0 || runningRevision(cluster) < guardedRevision)) {
    return { steps: [{ do: "note-plain-secrets" }] };
  }
  const unguarded = missingGuard(cluster);
  if (unguarded) return { limitedBy: unguarded };
  // With no Tenant its only owners are administrators, who may keep what Secrets they like.
  if (!tenant) return rights === "absent" ? givingFullRights("plain") : {};

  // No API server of this revision accepts a bootstrap token.
  const tokens = plain.filter((one) => one.metadata.name.startsWith("bootstrap-token-") && !isDeleting(one));
  if (tokens.length > 0) return { steps: tokens.map((object) => ({ do: "withdraw", object })) };
  const wanted = cluster.status?.addons?.installed?.flatMap(({ plainSecrets = [] }) => plainSecrets) ?? [];
  const names = [...new Set([...plain.map(({ metadata }) => namespacedName(metadata)), ...wanted])].sort();
  if (names.length > 0) {
    const way = `An administrator must delete each, have an Addon mount it as a volume, or, unless it is an account's token, label it ${readableLabel}=true`;
    const lock = inventory.grants.filter(({ metadata }) => metadata.name === sealedOnlyName);
    return {
      steps: lock.map((object) => ({ do: "withdraw", object })),
      limitedBy: `these Secrets of system namespaces are not sealed: ${shortList(names)}. ${way}`,
    };
  }

  if (secrets === "absent")
    return { steps: [grant(sealedOnly(hadPlainSecrets || cluster.status?.restore ? "plain" : "sealed"))] };
  // A watch or a list can start in the past, which etcd and each API server's cache remember.
  const limitedBy = "its API servers remember Secrets that were not sealed, and are being replaced";
  if (secrets === "plain") {
    const [via] = controlPlane.etcdMembers;
    // One that is still starting would be retired at once, and leave the cluster without an API.
    if (!via || controlPlane.apiServers.length === 0) return { limitedBy };
    const say = "replacing its API servers, which remember Secrets that were not sealed";
    return { steps: [{ do: "forget-history", via, say }, grant(sealedOnly("sealed"))], limitedBy };
  }
  return controlPlane.mayServeFormerMember ? { limitedBy } : givingFullRights("sealed");
}

function missingGuard(cluster: Cluster): string | undefined {
  if (runningRevision(cluster) < guardedRevision) {
    return `its machines need revision ${guardedRevision}. Run: sendan upgrade ${cluster.metadata.name}`;
  }
  const reports = cluster.status?.addons?.installed ?? [];
  const missing = [guardrailsAddon, rewritesAddon].find((name) => !reports.find((it) => it.name === name)?.ready);
  return missing && `waiting for the Addon ${missing}`;
}

const grant = (one: Grant): MembersStep => ({ do: "grant", grants: [one] });

function marked(one: Grant, stage: Stage): Grant {
  return { ...one, metadata: { ...one.metadata, annotations: { [secretsAnnotation]: stage } } };
}

function sealedOnly(stage: Stage): Grant {
  return marked(binding(sealedOnlyName, "view", []), stage);
}

/** The add-ons' report may be from before a restore, so the API server is put to the test first. */
function givingFullRights(stage: Stage): Progress {
  const rights = marked(binding(fullRightsName, "cluster-admin", [namespaceOfRole("owner")]), stage);
  return { steps: [{ do: "check-guardrails" }, { ...grant(rights), say: "gave its owners full rights" }] };
}
