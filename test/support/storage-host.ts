import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { execa } from "execa";
import { parse } from "yaml";
import { removeTree } from "../../src/host/files.js";
import { installPackages } from "../../src/host/packages.js";
import { packageRoot } from "../../src/host/paths.js";
import { secretText } from "../../src/kube/objects/kinds.js";
import { connectSnapshots, connectStorage, connectVolumes } from "../../src/providers/remote/storage.js";
import { digestOf, initiatorName } from "../../src/providers/storage.js";
import { storagePorts } from "../../src/providers/tgt/daemon.js";
import { installStoragePackages, stopStorage } from "../../src/providers/tgt/index.js";
import { storageLayout } from "../../src/providers/tgt/layout.js";
import { waitFor } from "../../src/time.js";
import { installInitiators } from "./iscsi.js";
import { startNetworkHost } from "./network-host.js";
import { startServerProcess } from "./server-process.js";

export type StorageHost = Awaited<ReturnType<typeof startStorageHost>>;

const address = "127.0.0.2";

const fileSystems = {
  ext4: { tools: "e2fsprogs", options: ["-m", "0"] },
  xfs: { tools: "xfsprogs", options: [] },
  btrfs: { tools: "btrfs-progs", options: [] },
};

/** `sendan storage serve` in a network namespace of its own, on a file system of its own. */
export async function startStorageHost(diskMiB = 256, fileSystem: keyof typeof fileSystems = "ext4") {
  const { tools, options } = fileSystems[fileSystem];
  await installStoragePackages();
  await installPackages([tools]);
  await installInitiators();
  const host = await startNetworkHost();
  const scratch = await mkdtemp(join(tmpdir(), "sendan-storage-"));
  const [image, mounted] = [join(scratch, "disk.img"), join(scratch, "a disk, mounted")];
  const folder = join(mounted, "volumes");
  await mkdir(mounted);
  await execa("truncate", [`--size=${diskMiB}M`, image]);
  await execa(`mkfs.${fileSystem}`, ["-q", ...options, image]);
  await host.run("mount", "-o", "loop", image, mounted);

  const enter = ["nsenter", ...host.enter];
  const sendan = [process.execPath, join(packageRoot, "bin/sendan.js"), "storage"];
  const relay = createServer(async (client) => {
    const backend = await host.connect(address, storagePorts.api).catch(() => undefined);
    await (backend ? pipeline(client, backend, client).catch(() => {}) : client.destroy());
  });
  await once(relay.listen(0, address).unref(), "listening");
  const url = `https://${address}:${(relay.address() as AddressInfo).port}`;

  /** The path at which this process sees a file of the storage host. */
  const seen = (path: string) => join(`/proc/${host.pid}/root`, path);
  const layout = storageLayout(folder);
  let daemon;
  const launch = () => {
    daemon = startServerProcess([...enter, ...sendan, "serve", folder, "--address", address], scratch);
    return daemon.ended;
  };
  const stop = async () => {
    await daemon.stop();
    await stopStorage(folder);
    relay.close();
    await host.stop();
    await removeTree(scratch);
  };

  try {
    await waitFor("the backend's keys", () => existsSync(seen(layout.identity)), { signal: launch() });
    const { ca, token } = secretText(parse(await host.run(...sendan, "secret", folder)));
    const endpoint = { url, ca, token };
    const storage = connectStorage(endpoint);
    const untilServing = (signal) => waitFor("the backend", () => storage.describe(), { signal });
    await untilServing(daemon.ended);
    return {
      ...{ host, enter, endpoint, storage, layout, seen, image, mounted, sendan, stop },
      fileOf: (account: string, id: string) => seen(join(layout.accounts, account, `${id}.img`)),
      /** An account with the nodes `a` and `b`. */
      async addAccount(id: string, limits = {}) {
        const [a, b] = ["a", "b"].map((node) => initiatorName(id, node));
        const own = { ...endpoint, token: `token-of-${id}` };
        const account = { id, tags: { cluster: id }, limits, initiators: [a, b], tokenDigest: digestOf(own.token) };
        await storage.setAccount(account);
        return { a, b, account, volumes: connectVolumes(own), snapshots: connectSnapshots(own) };
      },
      killDaemon: () => daemon.stop(),
      startDaemon: () => untilServing(launch()),
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
