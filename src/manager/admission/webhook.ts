import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { Backup } from "../../api/backup.js";
import type { Problem } from "../../api/checks.js";
import { type Cluster, Clusters } from "../../api/cluster.js";
import { type Provider, Providers } from "../../api/provider.js";
import { type StorageTenant, StorageTenants } from "../../api/storage-tenant.js";
import { type Tenant, Tenants } from "../../api/tenant.js";
import type { Client } from "../../kube/client/client.js";
import { isDeleting, type KubeObject } from "../../kube/objects/objects.js";
import { webhookTimeoutSeconds } from "../manifests/webhooks.js";
import { validateBackup } from "./backups.js";
import { validateCluster } from "./clusters.js";
import { type Context, sharedReads } from "./context.js";
import { validateDeletion } from "./deletions.js";
import { adoptionProblems } from "./hosts.js";
import { isIrreplaceable, removalProblems } from "./irreplaceable.js";
import { validateProvider } from "./providers.js";
import { Reservations } from "./reservations.js";
import { storageTenantProblems } from "./storage.js";

interface Review {
  uid: string;
  kind: { kind: string };
  dryRun: boolean;
  object: KubeObject | null;
  oldObject: KubeObject | null;
}

/** The manager's admission webhook. It reads from the API server, so every replica can serve it, leading or not. */
export function admission(client: Client): Hono {
  const [read, reservations] = [sharedReads(client), new Reservations(client)];
  return new Hono().post("/validate/:sender{member}?", bodyLimit({ maxSize: 8 * 2 ** 20 }), async (context) => {
    const { request, ...review } = await context.req.json<{ request: Review }>();
    const problems = await validate(request, {
      client,
      read,
      reservations,
      byMember: context.req.param("sender") === "member",
      dryRun: request.dryRun,
      deadline: Date.now() + webhookTimeoutSeconds * 1000,
    });
    const message = problems.map(({ field, message }) => `${field}: ${message}`).join("\n");
    const status = problems.length > 0 ? { code: 400, message } : undefined;
    return context.json({ ...review, response: { uid: request.uid, allowed: !status, status } });
  });
}

async function validate({ kind: { kind }, object, oldObject }: Review, context: Context): Promise<Problem[]> {
  const old = oldObject ?? undefined;
  if (old && isIrreplaceable(kind, old)) return removalProblems(context.client, kind, old, context.read.clusters);
  if (!object) return old && !isDeleting(old) ? validateDeletion(kind, old, context) : [];
  if (kind === Clusters.kind) return validateCluster(object as Cluster, old as Cluster | undefined, context);
  if (kind === StorageTenants.kind) return storageTenantProblems(context.client, object as StorageTenant);
  if (kind === Providers.kind) return validateProvider(object as Provider, old as Provider | undefined, context);
  if (kind === Tenants.kind)
    return adoptionProblems(object as Tenant, await context.read.providers(), await context.read.clusters());
  return validateBackup(object as Backup, old as Backup | undefined, context);
}
