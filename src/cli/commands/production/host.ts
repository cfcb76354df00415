import { Clusters } from "../../../api/cluster.js";
import { Providers } from "../../../api/provider.js";
import { existing, type ManagerOptions, withManager } from "../../../client/session.js";
import { InputError } from "../../../errors.js";
import { listMachineImages } from "../../../images/catalog.js";
import { hostedImages } from "../../../images/control-plane.js";
import { cachedArchive } from "../../../images/oci.js";
import { pushArchive } from "../../../images/registry.js";
import { supportedVersions } from "../../../images/versions.js";
import { retryOnConflict, write } from "../../../kube/client/declare.js";
import { newHostProblems } from "../../../manager/admission/hosts.js";
import { sharedRegistry } from "../../../manager/embedded/images.js";
import { note } from "../../output.js";
import { step } from "../../progress.js";
import { registryAt } from "../image/manager.js";

interface Options extends ManagerOptions {
  provider?: string;
  registry?: string;
  version?: string[];
}

/** Makes a cluster the host of a Provider's hosted control planes, and puts their images where its nodes pull from. */
export function host(name: string, options: Options): Promise<void> {
  return withManager(options, async (session) => {
    const cluster = await existing(session, Clusters, name);
    const own = await existing(session, Providers, cluster.spec.provider);
    const provider = await existing(session, Providers, options.provider ?? cluster.spec.provider);
    const { namespace } = session;
    const [problem] = await newHostProblems(session.client, { namespace, name });
    if (problem) throw new InputError(problem.message);
    if (!own.spec.storage)
      throw new InputError(`${name} has no persistent volumes for etcd. Give its Provider storage.`);
    if (own.spec.type !== "local" && !options.registry)
      throw new InputError(`Say where ${name} pulls images from, with --registry.`);
    const target = options.registry ? registryAt(options.registry) : sharedRegistry();

    const built = (await listMachineImages()).map(({ version }) => version);
    const versions = options.version ?? [...new Set([...supportedVersions, ...built])];
    const { etcd, planes } = await step("Building the images", (progress) => hostedImages(versions, progress));
    await step("Pushing them", async () => {
      for (const image of [etcd, ...planes.values()]) await pushArchive(await cachedArchive("hosted", [image]), target);
    });
    const fresh = [...planes].map(([version, { reference }]) => ({ version, image: reference }));
    await retryOnConflict(async () => {
      const live = await existing(session, Providers, provider.metadata.name);
      const kept = live.spec.hosting?.images.filter(({ version }) => !planes.has(version)) ?? [];
      const hosting = { cluster: { namespace, name }, etcdImage: etcd.reference, images: [...fresh, ...kept] };
      await write(session.client, Providers, { live, next: { ...live, spec: { ...live.spec, hosting } } });
    });
    console.log(`provider/${provider.metadata.name} hosts control planes on ${name}`);
    note("A new Cluster asks for one with: controlPlane: {mode: hosted}");
  });
}
