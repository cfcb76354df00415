// HAProxy stands between machines and the registry, and gives each the shared images and its own cluster's. It knows a
// machine by its address, which none can forge. The registry's own logins would not do: they cover all repositories or
// need a token service, and machines that are running already have no login to send.
import { join } from "node:path";
import { writeAtomically } from "../../host/files.js";
import { type AddressPlan, registryPort } from "./addresses.js";
import { inCloud } from "./commands.js";
import { askHaproxy } from "./haproxy.js";
import { type Layout, socketFolder } from "./layout.js";
import { ensureService, isServing } from "./services.js";
import type { StoredPort } from "./state.js";

const name = "registry-gate";

/** In the cloud's own network namespace, where no machine reaches it. */
export const registryBehindGate = `127.0.0.1:${registryPort}`;

const component = "[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*";
const pull = `(/${component})+/(manifests|blobs)/[A-Za-z0-9_][A-Za-z0-9_.:-]*$`;

/**
 * containerd asks for `clusters/ID/PATH`, and names the image's own registry in `ns`. Such an image is stored as
 * `loaded/ID/REGISTRY/PATH`. Earlier releases stored it where containerd asks, so that is tried next.
 */
export function gateConfig({
  listen,
  registry,
  socket,
  map,
}: Record<"listen" | "registry" | "socket" | "map", string>) {
  return `global
  nbthread 1
  maxconn 2000
  uid 65534
  gid 65534
  stats socket ${socket} mode 600 level admin
defaults
  mode http
  timeout connect 2s
  timeout http-request 10s
  timeout client 1m
  timeout server 1m
listen registry
  bind ${listen}
  http-request deny deny_status 405 unless { method GET HEAD }
  http-request set-var(txn.path) path
  http-request set-var(txn.cluster) src,map_ip(${map})
  http-request set-var(txn.from) url_param(ns),url_dec,lower,regsub(:,__) if { url_param(ns),url_dec -m reg -i '^[a-z0-9]+([.-]+[a-z0-9]+)*(:[0-9]+)?$' }
  acl shared path_reg '^/v2/shared${pull}'
  acl of_a_cluster path_reg '^/v2/clusters/[^/]+${pull}'
  acl of_its_cluster path,field(4,/),strcmp(txn.cluster) eq 0
  http-request deny deny_status 404 unless shared or of_a_cluster of_its_cluster
  http-request set-var(txn.moved) bool(true) if of_a_cluster { var(txn.from) -m found }
  http-request replace-path '^/v2/clusters/[^/]+/(.*)' '/v2/loaded/%[var(txn.cluster)]/%[var(txn.from)]/\\1' if { var(txn.moved) -m found }
  http-response redirect location %[var(txn.path)] code 307 if { status 404 } { var(txn.moved) -m found }
  server registry ${registry}
`;
}

/** Machines come and go through HAProxy's runtime API, since a restart would break off the pulls under way. */
export class RegistryGate {
  /** The map as it was last put in force. */
  #told?: string;

  constructor(private readonly layout: Layout) {}

  /** A machine has its port before it boots, so it is known here by its first pull. */
  async settle(plan: AddressPlan, ports: StoredPort[]): Promise<void> {
    const { layout } = this;
    const [socket, map] = [join(socketFolder(layout), name), join(layout.run, `${name}.map`)];
    const wanted = ports.flatMap(({ address, tags: { cluster = "" } }) =>
      /^[a-z0-9-]+$/.test(cluster) ? `${address} ${cluster}` : [],
    );
    const text = wanted.map((line) => `${line}\n`).join("");
    if (text === this.#told && isServing(layout, name)) return;
    this.#told = undefined;
    await writeAtomically(map, text);
    await ensureService(layout, {
      name,
      config: gateConfig({ listen: `${plan.services}:${registryPort}`, registry: registryBehindGate, socket, map }),
      argv: (file) => inCloud(layout, ["haproxy", "-db", "-f", file]),
      ready: () => askHaproxy(socket, "show info"),
    });
    const shown = async () =>
      (await askHaproxy(socket, `show map ${map}`)).match(/(?<=^0x\S+ ).*/gm) ?? ([] as string[]);
    const held = await shown();
    for (const line of held.filter((one) => !wanted.includes(one)))
      await askHaproxy(socket, `del map ${map} ${line.split(" ")[0]}`);
    for (const line of wanted.filter((one) => !held.includes(one))) await askHaproxy(socket, `add map ${map} ${line}`);
    if ((await shown()).sort().join() === wanted.sort().join()) this.#told = text;
  }
}
