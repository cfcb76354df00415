// The init container of an add-on's pods that mount sealed Secrets. Each argument is VOLUME=NAMESPACE/SECRET.
import { join } from "node:path";
import { readSealKeys, unsealFolders } from "../../bootstrap/seal.js";
import { openFolder } from "./folder.js";

const keys = readSealKeys();
for (const argument of process.argv.slice(2)) {
  const [volume = "", secret = ""] = argument.split("=");
  openFolder(keys, secret, join(unsealFolders.from, volume), join(unsealFolders.to, volume));
}
