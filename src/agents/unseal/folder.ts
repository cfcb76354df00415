import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type SealKeys, unseal } from "../../bootstrap/seal.js";

/** Copies a Secret's volume, opening each file. The kubelet has given them the paths and modes that the pod asks for. */
export function openFolder(keys: SealKeys, secret: string, from: string, to: string): void {
  // Names that start with two dots are the kubelet's own.
  for (const name of readdirSync(from).filter((name) => !name.startsWith(".."))) {
    const [source, copy] = [join(from, name), join(to, name)];
    const stats = statSync(source);
    if (stats.isDirectory()) {
      mkdirSync(copy, { recursive: true });
      openFolder(keys, secret, source, copy);
    } else {
      // An init container may run twice, and its first copy may be read-only.
      rmSync(copy, { force: true });
      writeFileSync(copy, unseal(keys, secret, readFileSync(source)), { mode: 0o600 });
      chmodSync(copy, stats.mode & 0o777);
    }
  }
}
