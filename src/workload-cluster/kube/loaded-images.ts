import { isSystemNamespace } from "../../api/guardrails.js";
import { shortName } from "../../api/loaded-images.js";
import type { Client } from "../../kube/client/client.js";
import { hasCode } from "../../kube/client/transport.js";
import { DaemonSets, Deployments, Namespaces, namespaced, Pods, StatefulSets } from "../../kube/objects/kinds.js";
import { type Kind, type KubeObject, namespacedName } from "../../kube/objects/objects.js";
import type { LoadedImagesApi } from "../loaded-images.js";
import { type ImageFields, imagePolicy, imagePolicyName, imagesOf } from "./image-policy.js";

/** A pod, or what makes pods from a template. */
interface Holder {
  spec?: ImageFields & { template?: Holder; jobTemplate?: Holder };
}

const holderKinds: Kind[] = [
  DaemonSets,
  Deployments,
  StatefulSets,
  namespaced("batch/v1", "CronJob"),
  namespaced("batch/v1", "Job"),
  Pods,
];

function podSpec({ spec = {} }: Holder): ImageFields {
  const inner = spec.jobTemplate ?? spec.template;
  return inner ? podSpec(inner) : spec;
}

export function kubeLoadedImages(client: Client, oneApiServer: (at: string) => Client): LoadedImagesApi {
  return {
    async systemUsers() {
      const users = new Map<string, string>();
      for (const { metadata } of (await client.list(Namespaces)).filter(isSystemNamespace)) {
        for (const kind of holderKinds) {
          for (const holder of await client.list<KubeObject & Holder>(kind, { namespace: metadata.name })) {
            const names = imagesOf(podSpec(holder)).flatMap((image) => shortName(image) ?? []);
            for (const name of names.filter((name) => !users.has(name)))
              users.set(name, `the ${kind.kind} ${namespacedName(holder.metadata)}`);
          }
        }
      }
      return users;
    },
    async refuseInSystem(names) {
      for (const object of imagePolicy(names)) await client.applyAny(object);
    },
    async areRefused(names, apiServers) {
      for (const at of apiServers) {
        const server = oneApiServer(at);
        try {
          for (const name of names) if (!(await isRefused(server, name))) return false;
        } finally {
          await server.close();
        }
      }
      return apiServers.length > 0;
    },
  };
}

async function isRefused(client: Client, name: string): Promise<boolean> {
  // With its registry spelled out, a name that starts with `library/` or `docker.io/` keeps that start.
  const image = `docker.io/library/${name}`;
  const metadata = { namespace: "kube-system", name: "", generateName: "loaded-images-test-" };
  try {
    await client.create(Pods, { metadata, spec: { containers: [{ name: "test", image }] } }, { dryRun: true });
    return false;
  } catch (error) {
    if (hasCode(error, 403) && error.message.includes(imagePolicyName) && error.message.includes(` as ${name},`))
      return true;
    throw error;
  }
}
