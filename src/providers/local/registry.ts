// Two registries share one store. Machines pull from the read-only one, through its gate. The writable one is on a socket
// that only root can open, and the daemon passes it the host's pushes.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { Failure, messageOf } from "../../errors.js";
import { acceptsConnections } from "../../host/sockets.js";
import { ensureEndpoint, readEndpoint } from "../remote/endpoint.js";
import { hasBearerToken } from "../remote/server.js";
import { inCloud, run } from "./commands.js";
import { type Layout, socketFolder } from "./layout.js";
import { registryBehindGate } from "./registry-gate.js";
import type { Service } from "./services.js";

const pushSocket = (layout: Layout) => join(socketFolder(layout), "registry");
const storeIn = (folder: string) => join(folder, "registry");

export function registryServices(layout: Layout): Service[] {
  const registry = (http: object, readOnly: boolean): Pick<Service, "config" | "argv"> => ({
    config: JSON.stringify({
      version: "0.1",
      log: { level: "error", accesslog: { disabled: true } },
      storage: {
        filesystem: { rootdirectory: storeIn(layout.folder) },
        maintenance: { readonly: { enabled: readOnly }, uploadpurging: { enabled: false } },
      },
      http: { ...http, relativeurls: true },
    }),
    argv: (file) => inCloud(layout, ["docker-registry", "serve", file]),
  });
  return [
    {
      name: "registry-pull",
      ...registry({ addr: registryBehindGate }, true),
      ready: async () => run(inCloud(layout, ["ss", "--no-header", "--listening", "--tcp", "src", registryBehindGate])),
    },
    {
      name: "registry-push",
      ...registry({ net: "unix", addr: pushSocket(layout) }, false),
      ready: () => acceptsConnections({ path: pushSocket(layout) }),
    },
  ];
}

export async function servePushes(layout: Layout): Promise<void> {
  const { url, token } = await ensureEndpoint(storeIn(layout.folder));
  const server = createServer({ requestTimeout: 0 }, (incoming, outgoing) => {
    const { authorization, ...headers } = incoming.headers;
    if (!hasBearerToken(authorization, token)) return void outgoing.writeHead(401).end();
    const options = { socketPath: pushSocket(layout), method: incoming.method, path: incoming.url, headers };
    const onward = request(options, (answer) => {
      pipeline(answer, outgoing.writeHead(answer.statusCode ?? 502, answer.headers), () => {});
    });
    onward.on("error", () => (outgoing.headersSent ? outgoing.destroy() : outgoing.writeHead(502).end()));
    pipeline(incoming, onward, () => {});
  });
  await once(server.listen(Number(new URL(url).port), "127.0.0.1"), "listening").catch((error) => {
    throw new Failure(`the registry cannot listen at ${url}: ${messageOf(error)}. Free that port and try again.`);
  });
}

/** Where the host pushes container images, while the daemon runs. */
export function registryTarget(folder: string): { url: string; headers: Record<string, string> } {
  const endpoint = readEndpoint(storeIn(folder));
  if (!endpoint) throw new Failure(`the local cloud in ${folder} has never run. Run: sendan up`);
  return { url: endpoint.url, headers: { authorization: `Bearer ${endpoint.token}` } };
}

/** Where owners' archives wait to be checked, and the record of what they have loaded is kept. */
export function loadsFolder(folder: string): string {
  return join(storeIn(folder), "loads");
}
