import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { join } from "node:path";
import { getRequestListener } from "@hono/node-server";
import { Hono, type MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { secureHeaders } from "hono/secure-headers";
import { Failure, InputError, messageOf } from "../errors.js";
import { packageRoot } from "../host/paths.js";
import { hasCode } from "../kube/client/transport.js";
import { hasBearerToken } from "../providers/remote/server.js";
import type { Caller } from "./caller.js";
import { LiveFleet } from "./live-fleet.js";
import { routes } from "./routes.js";

const files = {
  "/": ["index.html", "text/html; charset=utf-8"],
  "/main.js": ["main.js", "text/javascript; charset=utf-8"],
  "/main.css": ["main.css", "text/css; charset=utf-8"],
  "/icon.svg": ["icon.svg", "image/svg+xml"],
} as const;

const [none, self] = [["'none'"], ["'self'"]];
const contentSecurityPolicy = {
  defaultSrc: none,
  scriptSrc: self,
  styleSrc: self,
  imgSrc: self,
  connectSrc: self,
  baseUri: none,
  formAction: none,
  frameAncestors: none,
  requireTrustedTypesFor: ["'script'"],
};

/** Serves until the signal aborts. The token is in the link's fragment, which a browser never sends to anybody. */
export async function serveDashboard(
  caller: Caller,
  { address, port }: { address: string; port: number },
  signal: AbortSignal,
): Promise<{ link: string }> {
  const fleet = new LiveFleet(caller, signal);
  await fleet.follow();
  const token = randomBytes(32).toString("base64url");
  const server = createServer(getRequestListener(application(fleet, token).fetch, { overrideGlobalObjects: false }));
  await once(server.listen({ host: address, port, signal }), "listening").catch((error) => {
    throw new Failure(`cannot serve the dashboard: ${messageOf(error)}. Choose another --port or --address.`);
  });
  signal.addEventListener("abort", () => server.closeAllConnections());
  const host = isIPv6(address) ? `[${address}]` : address;
  return { link: `http://${host}:${(server.address() as AddressInfo).port}/#token=${token}` };
}

function application(fleet: LiveFleet, token: string): Hono {
  const app = new Hono();
  app.use(secureHeaders({ contentSecurityPolicy, xFrameOptions: "DENY", strictTransportSecurity: false }));
  app.use((context, next) => {
    context.header("cache-control", "no-store");
    return next();
  });
  for (const [path, [name, type]] of Object.entries(files)) {
    const content = readFileSync(join(packageRoot, "dist/dashboard/page", name), "utf8");
    app.get(path, (context) => context.body(content, 200, { "content-type": type }));
  }
  const tooLarge = (): never => {
    throw new HTTPException(413, { message: "the request is larger than 1 MiB." });
  };
  app.use("/api/*", requireToken(token), bodyLimit({ maxSize: 2 ** 20, onError: tooLarge }));
  app.route("/api", routes(fleet));
  return app.onError(async (error, context) => {
    if (error instanceof HTTPException) return context.json({ error: error.message }, error.status);
    const status = error instanceof InputError ? 400 : hasCode(error, 403) ? 403 : 502;
    return context.json({ error: await fleet.caller.explain(error) }, status);
  });
}

/**
 * There is no cookie, so a browser adds nothing to another site's request by itself, and no other port of this host is
 * sent the token. With no CORS headers, no other site can set this header or read an answer.
 */
function requireToken(token: string): MiddlewareHandler {
  return (context, next) => {
    if (hasBearerToken(context.req.header("authorization"), token)) return next();
    throw new HTTPException(401, {
      message: "the token is missing or old. Open the link that `sendan dashboard` printed.",
    });
  };
}
