import { Resolver } from "node:dns/promises";
import { join } from "node:path";
import { request } from "undici";
import { type Cluster, Clusters, clusterId } from "../../../api/cluster.js";
import { check, commit } from "../../../client/apply.js";
import { adminKubeconfig } from "../../../client/kubeconfig.js";
import { readManifests } from "../../../client/manifests.js";
import { existing, type Session, withManager } from "../../../client/session.js";
import { Failure } from "../../../errors.js";
import { writeAtomically } from "../../../host/files.js";
import { packageRoot } from "../../../host/paths.js";
import { waitWhileWorking } from "../../../host/patience.js";
import type { Progress } from "../../../host/steps.js";
import { buildExampleImages } from "../../../images/examples.js";
import { supportedVersions } from "../../../images/versions.js";
import { Client } from "../../../kube/client/client.js";
import { loadKubeconfig } from "../../../kube/client/kubeconfig.js";
import { Ingresses } from "../../../kube/objects/kinds.js";
import { isA } from "../../../kube/objects/objects.js";
import { localDnsAddress, localMachinePids } from "../../../manager/embedded/console.js";
import { homeAt } from "../../../manager/embedded/home.js";
import { loadImage } from "../../../manager/embedded/images.js";
import { patienceFor, unhurried, untilAnswered } from "../../../manager/embedded/readiness.js";
import { managerServices } from "../../../manager/embedded/services.js";
import { up } from "../../../manager/embedded/up.js";
import { columns } from "../../../table.js";
import { parseDuration } from "../../../time.js";
import { typedKubectl } from "../../kubectl.js";
import { note, typedPath } from "../../output.js";
import { step } from "../../progress.js";
import { noteRecoveryKey } from "../../recovery-key.js";
import { untilReady } from "../../wait.js";

/** A cluster that makes no progress turns Stalled, which ends the wait long before this. */
const longestWaitMs = parseDuration("3h");
const machines = { workers: localMachinePids, idleMs: parseDuration("10m") };
const example = (path: string): string => join(packageRoot, "examples", path);

export async function demo(): Promise<void> {
  noteRecoveryKey((await up({}, step)).newRecoveryKey);
  const archives = await step("Building the WordPress and MariaDB images", buildExampleImages);
  const kubeconfig = join(homeAt().run, "demo.kubeconfig");
  const cluster = await withManager({}, async (session) => {
    const manager = patienceFor(homeAt(), managerServices);
    const applied = await untilAnswered(manager, () => exampleCluster(session));
    const ready = await untilReady(session.client, Clusters, applied, longestWaitMs);
    const text = await untilAnswered(manager, () => adminKubeconfig(session.client, ready));
    await writeAtomically(kubeconfig, text, { mode: 0o600 });
    return ready;
  });
  await step("Loading the images", async () => {
    for (const archive of Object.values(archives)) await loadImage(archive, clusterId(cluster));
  });
  const host = await step("Deploying WordPress", () => deploy(kubeconfig));
  const { address, title } = await step("Fetching the front page", (detail) =>
    waitWhileWorking(`http://${host}/`, () => frontPage(host, detail), { ...machines, intervalMs: 500 }),
  );
  console.log(`\n"${title}" is at http://${host}/\n\n  curl --resolve ${host}:80:${address} http://${host}/`);
  note(`\nTry next:\n\n${nextCommands(cluster, kubeconfig)}`);
}

/** One that exists stays as it is: it may have been scaled or upgraded since. */
async function exampleCluster(session: Session): Promise<Cluster> {
  const manifests = await readManifests([example("cluster.yaml")]);
  const name = manifests[0]?.object.metadata.name ?? "";
  if (!(await session.client.get(Clusters, { name, namespace: session.namespace }))) {
    await commit(session.client, await check(session, manifests), () => {});
  }
  return existing(session, Clusters, name);
}

/** Returns the host name of the example's Ingress. */
async function deploy(kubeconfig: string): Promise<string> {
  const objects = (await readManifests([example("wordpress/wordpress.yaml")])).map(({ object }) => object);
  const client = new Client(unhurried(loadKubeconfig({ path: kubeconfig }).connection));
  try {
    for (const object of objects) await untilAnswered(machines, () => client.applyAny(object));
  } finally {
    await client.close();
  }
  const [host] = objects.flatMap((object) => (isA(Ingresses, object) && object.spec?.rules?.[0]?.host) || []);
  if (!host) throw new Failure(`${example("wordpress/wordpress.yaml")} has no Ingress with a host name. Add one.`);
  return host;
}

/** Goes the way that a visitor does: the cloud's DNS, the load balancer, the ingress, the pod. */
async function frontPage(host: string, detail: Progress): Promise<{ address: string; title: string }> {
  const resolver = new Resolver({ timeout: 2000, tries: 1 });
  resolver.setServers([localDnsAddress()]);
  const [address = ""] = await resolver.resolve4(host);
  const options = { headers: { host }, reset: true, signal: AbortSignal.timeout(30_000) };
  const { statusCode, body } = await request(`http://${address}/`, options);
  const page = await body.text();
  const title = /<title>([^<]+)</.exec(page)?.[1];
  if (statusCode === 200 && title && page.includes("wp-content")) return { address, title };
  const cause = `${address} answers ${statusCode}, without WordPress's page`;
  detail(`waiting for the pods: ${cause}`);
  throw new Failure(cause);
}

function nextCommands({ metadata: { name }, spec }: Cluster, kubeconfig: string): string {
  // Under npm, the command is on the path only for as long as this process runs.
  const sendan = process.env.npm_lifecycle_event ? "npx sendan" : "sendan";
  const kubectl = typedKubectl(spec.version);
  const newer = supportedVersions[supportedVersions.indexOf(spec.version) + 1];
  const rows = [
    [`${sendan} describe ${name}`, "# the cluster as a tree"],
    [`${sendan} scale ${name} --pool main --replicas 2 --wait`, "# add a worker"],
    ...(newer ? [[`${sendan} upgrade ${name} --to ${newer} --wait`, "# roll it to the next version"]] : []),
    [`${sendan} down --purge`, "# remove it all"],
  ];
  // Its paths are long, so it stands apart from the table.
  const pods = kubectl
    ? `\n\nIt is ordinary Kubernetes:\n\n  ${kubectl} --kubeconfig ${typedPath(kubeconfig)} get pods`
    : "";
  return `  ${columns(rows).join("\n  ")}${pods}`;
}
