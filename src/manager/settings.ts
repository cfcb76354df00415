import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { Client } from "../kube/client/client.js";
import { credentialsFromFiles } from "../kube/client/in-cluster.js";

/** Paths of PEM files, which are renewed in place. */
interface Settings {
  server: string;
  ca: string;
  cert: string;
  key: string;
  shard?: string;
  leaseSeconds?: number;
  webhook: { port: number; cert: string; key: string };
}

/** Reads the file that `--settings` names, and connects to the embedded manager's API. `--images` is the archiver's. */
export function readSettings(): Settings & { client: Client; images?: string } {
  const { values } = parseArgs({ options: { settings: { type: "string", default: "" }, images: { type: "string" } } });
  const settings: Settings = JSON.parse(readFileSync(values.settings, "utf8"));
  const { server, ca, cert, key } = settings;
  return {
    ...settings,
    images: values.images,
    client: new Client({ server, credentials: credentialsFromFiles({ ca, cert, key }) }),
  };
}
