// Debian's docker-registry on loopback, with a store of its own.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { installPackages } from "../../src/host/packages.js";
import { firstOfFreePorts } from "../../src/host/ports.js";
import { mediaTypes } from "../../src/images/oci.js";
import { waitFor } from "../../src/time.js";
import { dockerSave, tarOf } from "./image-archives.js";
import { startServerProcess } from "./server-process.js";

export const acceptManifests = { accept: `${mediaTypes.manifest}, ${mediaTypes.index}` };

export async function startRegistry() {
  await installPackages(["docker-registry"]);
  const folder = await mkdtemp(join(tmpdir(), "sendan-registry-"));
  const address = `127.0.0.1:${await firstOfFreePorts(1, { from: 20_000, below: 30_000 })}`;
  const settings = { version: 0.1, storage: { filesystem: { rootdirectory: folder } }, http: { addr: address } };
  await writeFile(join(folder, "config.yml"), JSON.stringify(settings));
  const server = startServerProcess(["docker-registry", "serve", join(folder, "config.yml")], folder);
  const url = `http://${address}`;
  await waitFor("the registry", () => fetch(`${url}/v2/`));
  let archives = 0;
  return {
    url,
    address,
    folder,
    /** The path of a new archive of one image with these names, whose one layer is this. */
    async archive(tags: string[], layer: string | Buffer = tags.join(), encode = (tar: Buffer) => tar) {
      const path = join(folder, `${archives++}.tar`);
      await writeFile(path, encode(tarOf(dockerSave(tags, layer))));
      return path;
    },
    async stop() {
      await server.stop();
      await rm(folder, { recursive: true });
    },
  };
}
