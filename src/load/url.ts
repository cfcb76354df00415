import { unescape as percentDecode } from "node:querystring";
import { InputError } from "../errors.js";

/** The URL that the user named. The error leaves it out, since a URL may hold a password. */
export function parseTargetUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw new InputError("--url is not an HTTP URL. Write it in full, such as http://localhost:8080/.");
}

/** The Authorization header for a URL's user and password, if it has either. */
export function basicAuthorization({ username, password }: URL): string | undefined {
  if (!username && !password) return undefined;
  return `Basic ${Buffer.from(percentDecode(`${username}:${password}`)).toString("base64")}`;
}

/** A request target from a file. `host` is there if it names one, as in `http://host/` and `//host/`. */
interface Reference {
  host?: string;
  path: string;
}

/** Splits by hand: `URL` would tidy the path, and a server should get the bytes that were recorded. */
export function parseReference(text: string, base: URL): Reference | undefined {
  const [, scheme = base.protocol, authority, rest = ""] = /^(?:(https?:)?\/\/([^/?#]*))?([^#]*)/is.exec(text) ?? [];
  const path = rest.replace(/[^!-~]+/g, (unsafe) =>
    Buffer.from(unsafe).toString("hex").toUpperCase().replace(/../g, "%$&"),
  );
  if (authority === undefined) return path.startsWith("/") ? { path } : undefined;
  const origin = `${scheme}//${authority}`;
  if (!URL.canParse(origin)) return undefined;
  return { host: new URL(origin).host, path: path.startsWith("/") ? path : `/${path}` };
}

/** The path to ask `base` for, or nothing if it would climb out of the base's own path. */
export function pathUnder(base: URL, { host, path }: Reference): string | undefined {
  const prefix = base.pathname.replace(/\/$/, "");
  if (prefix === "" || host === base.host) return path;
  return /^[^?]*(\/|\\|%2f)(\.|%2e){2}(\/|\\|%2f|\?|$)/i.test(path) ? undefined : prefix + path;
}
