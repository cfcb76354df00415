import { type Context, Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import { z } from "zod";
import { scaled, upgradedOrCaughtUp } from "../api/changes.js";
import { type Cluster, Clusters } from "../api/cluster.js";
import { roles } from "../api/names.js";
import { createCluster, editCluster } from "../client/clusters.js";
import { ownKubeconfig } from "../client/kubeconfig.js";
import { clusterDetail } from "../client/views/cluster.js";
import { InputError } from "../errors.js";
import { refOf } from "../kube/objects/objects.js";
import { Inspector } from "./inspector.js";
import type { LiveFleet } from "./live-fleet.js";
import type { FleetUpdate, NewCluster } from "./model.js";
import { OpenClusters } from "./open-clusters.js";

// These check only the shape. Whether a value is allowed is for the manager to say, in its own words.
const text = z.string().min(1).max(253);
const newCluster = z.strictObject({
  tenant: text.regex(/^[a-z0-9-]+$/),
  name: text,
  provider: text,
  version: text,
  workerFlavor: text,
  replicas: z.record(z.enum(roles), z.int()),
}) satisfies z.ZodType<NewCluster>;
const scaling = z.strictObject({ pool: text, replicas: z.int().optional(), flavor: text.optional() });
const upgrade = z.strictObject({ version: text, image: text.optional() });
const measuring = z.strictObject({ clusters: z.array(text) });

/** The API that the page calls. server.ts has checked the token before a request gets here. */
export function routes(fleet: LiveFleet): Hono {
  const { caller } = fleet;
  const [open, inspector] = [new OpenClusters(caller.client, fleet.signal), new Inspector(fleet)];
  const named = (context: Context): Cluster => {
    const { tenant, name = "" } = context.req.param();
    const cluster = fleet.get({ namespace: tenant, name });
    if (!cluster) throw new HTTPException(404, { message: `there is no cluster ${tenant}/${name} that you may see.` });
    return cluster;
  };
  // An edit is a difference, so it starts from what is stored: the watch may be behind, or cut off.
  const stored = async (context: Context): Promise<Cluster> => {
    const seen = named(context);
    return (await caller.client.get(Clusters, seen.metadata)) ?? seen;
  };

  return new Hono()
    .get("/fleet", (context) => {
      const update = fleet.update(Number(context.req.query("since")) || 0);
      return context.json({ ...update, measuring: inspector.measuring } satisfies FleetUpdate);
    })
    .post("/measure", async (context) => {
      const { clusters } = await parseBody(context, measuring);
      inspector.measure(clusters.flatMap((key) => fleet.get(refOf(key)) ?? []));
      return context.json({});
    })
    .post("/clusters", async (context) => {
      await createCluster(caller.client, clusterFrom(await parseBody(context, newCluster)));
      return context.json({});
    })
    .get("/clusters/:tenant/:name", async (context) => {
      const cluster = named(context);
      return context.json(clusterDetail(cluster, await open.parts(cluster)));
    })
    .post("/clusters/:tenant/:name/inside", async (context) => context.json(await inspector.look(named(context))))
    .post("/clusters/:tenant/:name/kubeconfig", async (context) =>
      context.json({ kubeconfig: await ownKubeconfig(caller.client, named(context), caller.options) }),
    )
    .post("/clusters/:tenant/:name/scale", async (context) => {
      const { pool, ...size } = await parseBody(context, scaling);
      await editCluster(caller.client, await stored(context), (cluster) => scaled(cluster, pool, size));
      return context.json({});
    })
    .post("/clusters/:tenant/:name/upgrade", async (context) => {
      const target = await parseBody(context, upgrade);
      await editCluster(caller.client, await stored(context), (cluster) => upgradedOrCaughtUp(cluster, target));
      return context.json({});
    });
}

async function parseBody<T>(context: Context, schema: z.ZodType<T>): Promise<T> {
  const { data, error } = schema.safeParse(await context.req.json().catch(() => undefined));
  if (!error) return data;
  const [{ path = [], message = "" } = {}] = error.issues;
  throw new InputError(`${path.join(".") || "the request's JSON"}: ${message}`);
}

/** The manager fills in the rest of the spec. */
function clusterFrom({ tenant, name, provider, version, workerFlavor, replicas }: NewCluster): Cluster {
  const spec = {
    provider,
    version,
    etcd: { replicas: replicas.etcd },
    controlPlane: { replicas: replicas["control-plane"] },
    ingress: { replicas: replicas.ingress },
    workers: [{ name: "main", replicas: replicas.worker, flavor: workerFlavor }],
  };
  return { metadata: { namespace: tenant, name }, spec: spec as Cluster["spec"] };
}
