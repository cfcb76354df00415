// Which proxy a call goes through. The variables mean what they mean to Go's programs, so that kubectl takes the same way.
import { BlockList, isIP } from "node:net";
import { networkInterfaces } from "node:os";
import { InputError } from "../errors.js";

export const proxyVariables = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"] as const;

type Environment = Record<string, string | undefined>;

/** The name may be in lower case too. */
export function proxyVariable(name: (typeof proxyVariables)[number], env: Environment): string | undefined {
  return env[name] || (env[name.toLowerCase()] ?? env[name]);
}

/** `source` names the setting. An error leaves its value out, since that may hold a password. */
export function parseProxy(text: string, source: string): URL {
  const url = URL.parse(text.includes("://") ? text : `http://${text}`);
  if (url?.hostname && /^(https?|socks5h?):$/.test(url.protocol)) return url;
  throw new InputError(`${source} must be like http://proxy.example.com:3128, or start with https:// or socks5://.`);
}

/** The proxy that the environment names for a server, if any. Nothing on this host is reached through one. */
export function proxyFor(server: string | URL, env: Environment = process.env): URL | undefined {
  const url = new URL(server);
  const name = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const proxy = proxyVariable(name, env);
  if (!proxy) return undefined;
  const { host, port } = addressOf(url);
  const exceptions = [...thisHost(), ...(proxyVariable("NO_PROXY", env) ?? "").toLowerCase().split(/[,\s]/)];
  return exceptions.some((entry) => covers(entry, host, port)) ? undefined : parseProxy(proxy, name);
}

const defaultPorts: Record<string, number> = { "http:": 80, "https:": 443, "socks5:": 1080, "socks5h:": 1080 };

/** Where a socket connects for this URL. */
export function addressOf({ hostname, port, protocol }: URL): { host: string; port: number } {
  return { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port || defaultPorts[protocol]) };
}

/** Loopback, and the local clouds. Each of those has a /16, and a link of its name on the host. */
function thisHost(): string[] {
  const clouds = Object.entries(networkInterfaces())
    .flatMap(([name, addresses = []]) => (name.startsWith("sendan-") ? addresses : []))
    .flatMap(({ family, address }) => (family === "IPv4" ? `${address}/16` : []));
  return ["localhost", "127.0.0.0/8", "::1", ".sendan.test", ...clouds];
}

/** An entry of NO_PROXY is `*`, a range, an address, a domain with its subdomains, or `.domain` for those alone. */
function covers(entry: string, host: string, port: number): boolean {
  if (entry === "*") return true;
  const [, name = entry, onlyPort] = /^\[(.*)\](?::(\d+))?$/.exec(entry) ?? /^([^:]*):(\d+)$/.exec(entry) ?? [];
  if (!name || (onlyPort && Number(onlyPort) !== port)) return false;
  if (isIP(host)) return inRange(host, name);
  const domain = name.replace(/^\*\./, ".");
  return domain.startsWith(".") ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

function inRange(address: string, range: string): boolean {
  const family = (one: string) => (isIP(one) === 6 ? "ipv6" : "ipv4");
  const [first = "", length] = range.split("/");
  const most = family(first) === "ipv6" ? 128 : 32;
  if (!isIP(first) || (length !== undefined && !(/^\d+$/.test(length) && Number(length) <= most))) return false;
  const list = new BlockList();
  list.addSubnet(first, Number(length ?? most), family(first));
  return list.check(address, family(address));
}
