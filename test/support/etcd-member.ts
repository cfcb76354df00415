import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { etcdCommand, etcdPaths, type Membership, memberFiles, restoreOptions } from "../../src/bootstrap/etcd.js";
import type { ClusterKeys } from "../../src/bootstrap/keys.js";
import { etcdProgram } from "../../src/images/components.js";
import { waitFor } from "../../src/time.js";
import { startServerProcess } from "./server-process.js";

interface Options {
  state?: "new" | "existing";
  /** It starts from this snapshot, as a restore's first member does. */
  restore?: { file: string; revisionBump: number };
}

/** A real etcd with a machine's flags and certificates, on a loopback address of its own. Its files are in `folder`. */
export async function startEtcdMember(
  keys: ClusterKeys,
  folder: string,
  membership: Membership,
  options: Options = {},
) {
  const { host } = membership;
  const { state = "new", restore } = options;
  for (const [path, text] of Object.entries(await memberFiles(keys, "1d", host, [host]))) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    await writeFile(join(folder, path), text);
  }
  const local = (flag: string) => flag.replace("0.0.0.0", host).replace(/=\/(etc|var)/, `=${folder}/$1`);
  const program = await etcdProgram();
  if (restore) {
    const flags = restoreOptions(membership, restore.revisionBump).map((flag) =>
      flag.replace(etcdPaths.scratch, etcdPaths.data),
    );
    await execa(join(dirname(program), "etcdutl"), ["snapshot", "restore", restore.file, ...flags.map(local)]);
  }
  const [, ...flags] = etcdCommand(membership, state, 100, { "unsafe-no-fsync": true });
  const member = startServerProcess([program, ...flags.map(local)], folder);
  await waitFor("etcd", () => fetch(`http://${host}:2381/version`), { signal: member.ended });
  return member;
}
