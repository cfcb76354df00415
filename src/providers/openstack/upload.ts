import { createReadStream, existsSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { Failure, InputError, messageOf } from "../../errors.js";
import { hashFile, readIfPresent } from "../../host/files.js";
import { CloudError } from "../drivers.js";
import { Api } from "./api.js";
import { readAccount } from "./clouds-yaml.js";

export interface Upload {
  /** The default is where OpenStack's own tools look. */
  cloudsFile?: string;
  /** The entry in it. The default is `OS_CLOUD`, or the only one. */
  cloud?: string;
  /** A qcow2 file. */
  file: string;
  name: string;
  /** The Kubernetes version that it holds. */
  version: string;
}

interface GlanceImage {
  id: string;
  status: string;
  os_hash_algo: string | null;
  os_hash_value: string | null;
  sendan_kubernetes_version?: string;
}

/** Puts a machine image in Glance, unless it is there. An image is never replaced, since machines know it by name. */
export async function uploadToGlance(upload: Upload): Promise<{ id: string; uploaded: boolean }> {
  const { file, name, version } = upload;
  if (name.length > 63) throw new InputError(`the image name ${name} is longer than 63 characters. Shorten it.`);
  const api = await connect(upload);
  try {
    for (const image of await api.list<GlanceImage>("image", "/images", "images", { name })) {
      if (await holds(image, file)) return { id: image.id, uploaded: false };
      // This is what an upload leaves when it is cut off.
      if (image.status !== "queued" || image.sendan_kubernetes_version !== version) {
        throw new Failure(
          `Glance already has another image of that name (${image.id}, ${image.status}). Use a new name.`,
        );
      }
      await api.delete("image", `/images/${image.id}`);
    }
    return { id: await send(api, upload), uploaded: true };
  } catch (error) {
    throw new Failure(`cannot upload ${name}: ${messageOf(error)}`);
  }
}

async function send(api: Api, { file, name, version }: Upload): Promise<string> {
  const { size } = await stat(file);
  const { id } = await api.post<GlanceImage>("image", "/images", {
    name,
    disk_format: "qcow2",
    container_format: "bare",
    visibility: "private",
    min_disk: 10,
    os_type: "linux",
    os_distro: "debian",
    hw_firmware_type: "bios",
    img_config_drive: "mandatory",
    sendan_kubernetes_version: version,
  });
  try {
    await api.call("image", "PUT", `/images/${id}/file`, { upload: { size, open: () => createReadStream(file) } });
    if (await holds(await api.get<GlanceImage>("image", `/images/${id}`), file)) return id;
    throw new Failure("what Glance stored does not match the file. Try again.");
  } catch (error) {
    await api.delete("image", `/images/${id}`).catch(() => {});
    throw error;
  }
}

async function holds({ status, os_hash_algo, os_hash_value }: GlanceImage, file: string): Promise<boolean> {
  return status === "active" && !!os_hash_algo && (await hashFile(file, os_hash_algo)) === os_hash_value;
}

async function connect({ cloudsFile, cloud }: Upload): Promise<Api> {
  const { OS_CLIENT_CONFIG_FILE, OS_CLOUD, XDG_CONFIG_HOME } = process.env;
  const folders = [".", join(XDG_CONFIG_HOME || join(homedir(), ".config"), "openstack"), "/etc/openstack"];
  const path =
    cloudsFile || OS_CLIENT_CONFIG_FILE || folders.map((folder) => join(folder, "clouds.yaml")).find(existsSync);
  if (!path)
    throw new InputError(`there is no clouds.yaml in ${folders.join(", ")}. Download it from the cloud's dashboard.`);
  try {
    const beside = (name: string): string => resolve(dirname(path), name);
    const secure = readIfPresent(beside("secure.yaml"));
    const account = readAccount({ clouds: await readFile(path, "utf8"), secure }, cloud || OS_CLOUD || undefined);
    const ca = account.caFile && (await readFile(beside(account.caFile), "utf8"));
    return new Api(account, { callsPerSecond: 10, ca });
  } catch (error) {
    throw new InputError(error instanceof CloudError ? error.message : `cannot use ${path}: ${messageOf(error)}`);
  }
}
