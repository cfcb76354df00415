import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** No service loads these. */
const notServed = /^(bundles|cli|dashboard)\//;

/** A digest of what the services run: Sendan's built files, the versions of its libraries, and Node.js. */
export function codeDigest(root: string): string {
  const built = readdirSync(join(root, "dist"), { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".js") && !notServed.test(file))
    .map((file) => join("dist", file));
  const lists = ["package.json", "package-lock.json"].filter((file) => existsSync(join(root, file)));
  const hash = createHash("sha256").update(process.version);
  for (const file of [...lists, ...built.sort()]) hash.update(`\0${file}\0`).update(readFileSync(join(root, file)));
  return hash.digest("hex");
}
