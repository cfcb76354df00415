// `node test/released/write-fixture.js CHECKOUT`, as root, has a built checkout of the released commit write fixture/.
// Its cluster is simulated, and its keys have never guarded anything.
import { cp, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execaNode } from "execa";

export const fixture = {
  folder: join(import.meta.dirname, "fixture"),
  /** The Provider and the Backups name it, so it is the same on every host. */
  store: "/tmp/sendan-released-fixture",
  passphrase: "released fixture",
};

async function write(checkout) {
  const home = join(await mkdtemp(join(tmpdir(), "sendan-")), "home");
  const env = { SENDAN_HOME: home, SENDAN_PASSPHRASE: fixture.passphrase };
  const sendan = (args, input) => execaNode(join(checkout, "bin/sendan.js"), args, { env, input });
  const object = (kind, metadata, spec) => JSON.stringify({ apiVersion: "sendan.dev/v1", kind, metadata, spec });
  const apply = (...what) => sendan(["apply", "-f", "-", "--wait"], object(...what));
  const cluster = { version: "1.33.4", provider: "sim", certificateLifetime: "3650d" };
  try {
    await sendan(["up"]);
    await apply("Provider", { name: "sim" }, { type: "sim", backups: { directory: fixture.store } });
    await apply("Cluster", { name: "released" }, cluster);
    await apply("Backup", { name: "monday" }, { cluster: "released" });
    // It stands for this one home's cloud.
    const { Client } = await import(join(checkout, "dist/kube/client.js"));
    const { Providers } = await import(join(checkout, "dist/api/provider.js"));
    const { managerConnection } = await import(join(checkout, "dist/manager/embedded/index.js"));
    process.env.SENDAN_HOME = home;
    const client = new Client(managerConnection());
    await client.delete(Providers, { name: "local" });
    await client.close();
    await rm(fixture.folder, { recursive: true, force: true });
    await sendan(["manager", "backup", join(fixture.folder, "manager.backup")]);
    await sendan(["down"]);
    await cp(join(home, "sim/world.json"), join(fixture.folder, "world.json"));
    await cp(fixture.store, join(fixture.folder, "store"), { recursive: true });
  } finally {
    await sendan(["down", "--purge"]);
    await Promise.all([join(home, ".."), fixture.store].map((path) => rm(path, { recursive: true, force: true })));
  }
}

if (process.argv[1] === import.meta.filename) await write(process.argv[2]);
