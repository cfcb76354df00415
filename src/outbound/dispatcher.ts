import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { SecureContext } from "node:tls";
import { Agent, buildConnector, type Dispatcher, Pool, ProxyAgent } from "undici";
import { proxyFor } from "./proxy.js";
import { clientContext } from "./trust.js";
import { openTunnel } from "./tunnel.js";

export interface OutboundOptions extends Pick<Pool.Options, "connections" | "maxResponseSize"> {
  /** The only authorities to trust for the server. Without it, the system's are. */
  ca?: string | string[];
  verify?: boolean;
  /** Takes every call, whatever the environment says. `ca` counts for it too. */
  proxy?: URL;
}

/** For calls to a company's or the internet's servers: through the environment's proxy, with the system's authorities. */
export function outboundDispatcher({ ca, verify = true, proxy: chosen, ...limits }: OutboundOptions = {}): Dispatcher {
  let context: SecureContext | undefined;
  const trusted = (): SecureContext => (context ??= clientContext({ ca }));
  return new Agent({
    factory(origin) {
      const isTls = new URL(origin).protocol === "https:";
      const tls = isTls ? { secureContext: trusted(), rejectUnauthorized: verify } : {};
      const proxy = chosen ?? proxyFor(origin);
      if (!proxy) return new Pool(origin, { ...limits, connect: tls });
      if (proxy.protocol.startsWith("socks")) {
        return new Pool(origin, { ...limits, connect: connector(tls, () => openTunnel(proxy, new URL(origin))) });
      }
      return new ProxyAgent({
        ...limits,
        uri: proxy.href,
        requestTls: tls,
        proxyTls: proxy.protocol === "https:" ? { secureContext: chosen ? trusted() : clientContext() } : undefined,
        // Proxies commonly refuse a tunnel to any port but that of HTTPS.
        proxyTunnel: false,
      });
    },
  });
}

/** Connects a pool to its server: over what `dial` opens, or else directly. */
export function connector(
  options: buildConnector.BuildOptions,
  dial?: () => Promise<Duplex>,
): buildConnector.connector {
  const direct = buildConnector(options);
  if (!dial) return direct;
  return (target, done) =>
    void dial().then(
      (way) =>
        target.protocol === "https:"
          ? direct({ ...target, httpSocket: way as Socket }, done)
          : done(null, way as Socket),
      (error) => done(error, null),
    );
}
