import { chmod, mkdir, readdir } from "node:fs/promises";
import { join } from "node:path";
import { Failure } from "../../../src/errors.js";
import { removeTree } from "../../../src/host/files.js";
import type { Progress } from "../../../src/host/steps.js";
import { step } from "../../../src/images/cache.js";
import { confined } from "../../../src/images/confine.js";
import { bootstrap } from "../../../src/images/debian.js";

const recipe = {
  /** Debian 12 carries OpenStack Zed. */
  suite: "bookworm",
  installed: [
    ...["keystone", "glance", "placement", "nova", "neutron", "octavia", "designate"].map((name) => `python3-${name}`),
    ...["python3-pymysql", "mariadb-server", "rabbitmq-server", "uwsgi-core", "uwsgi-plugin-python3"],
    ...["pdns-server", "pdns-backend-sqlite3", "sqlite3", "iproute2", "procps"],
  ],
  /** Wanted for their launchers and paste files alone: installing them would set up and start services. */
  unpacked: [
    ...["glance-common", "glance-api", "neutron-common", "designate-common"],
    ...["common", "api", "conductor", "scheduler", "compute"].map((part) => `nova-${part}`),
  ],
};

/** Where the unpacked packages' files are, inside the file system. */
export const unpackedFolder = "/opt/unpacked";

/** The cached folder that holds a Debian file system with OpenStack's services. */
export function installOpenStack(progress: Progress): Promise<string> {
  return step("openstack/services", recipe, async (root) => {
    progress(`Installing OpenStack from Debian ${recipe.suite}: 1.8 GB, once`);
    const { suite, installed: packages } = recipe;
    const options = ["--skip=cleanup/apt/lists"];
    await bootstrap({ name: "OpenStack", variant: "apt", suite, packages, options }, root, progress);

    const downloads = join(root, "downloads");
    await mkdir(downloads);
    const apt = ["apt-get", "--option=APT::Sandbox::User=root", "download", ...recipe.unpacked];
    await run("unshare", [`--root=${root}`, "--wd=/downloads", ...apt]);
    for (const file of await readdir(downloads)) {
      await run("dpkg-deb", ["--extract", join(downloads, file), join(root, unpackedFolder)]);
    }
    for (const path of ["downloads", "etc/apt", "etc/resolv.conf", "var/lib/apt"]) await removeTree(join(root, path));
    await chmod(root, 0o755);
  });
}

async function run(program: string, args: string[]): Promise<void> {
  const { failed, stderr } = await confined(program, args);
  if (failed) throw new Failure(`cannot install OpenStack: ${program} said:\n${stderr.slice(-2000)}`);
}
