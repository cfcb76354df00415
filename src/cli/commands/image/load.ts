import { Clusters, clusterId } from "../../../api/cluster.js";
import { administer } from "../../../api/loaded-images.js";
import { Providers } from "../../../api/provider.js";
import { imageLoaderUrl, sendImages } from "../../../client/images.js";
import { existing, type ManagerOptions, withManager } from "../../../client/session.js";
import { InputError } from "../../../errors.js";
import { canI } from "../../../kube/client/who-am-i.js";
import { isManagerHere, loadImage } from "../../../manager/embedded/images.js";
import { step } from "../../progress.js";

/** An administrator on the cloud's host pushes to its registry. Anybody else sends the archive to the manager. */
export async function load(tar: string, options: ManagerOptions & { cluster: string }): Promise<void> {
  const images = await withManager(options, async (session) => {
    const { client } = session;
    const cluster = await existing(session, Clusters, options.cluster);
    const [url, isAdministrator] = await Promise.all([imageLoaderUrl(client), canI(client, administer)]);
    if (url && !(isAdministrator && isManagerHere(client.connection.server)))
      return step(`Loading ${tar}`, () => sendImages(client, url, cluster, tar));
    if (!isAdministrator) throw new InputError("this manager takes no images from members. Push them to a registry.");
    const { type } = (await existing(session, Providers, cluster.spec.provider)).spec;
    if (type === "local") return step(`Loading ${tar}`, () => loadImage(tar, clusterId(cluster)));
    throw new InputError(
      `${options.cluster} runs on ${type}, not on the local cloud. Push to its Provider's registry.`,
    );
  });
  console.log(images.join("\n"));
}
