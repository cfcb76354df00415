// The token flow of the Distribution specification, as Harbor, GitLab and Quay use it: a registry refuses a call and
// names a token service, which takes the login and gives a short-lived token for one repository.
import { type Dispatcher, request } from "undici";
import { z } from "zod";
import { parseJson } from "../json.js";

type Options = NonNullable<Parameters<typeof request<null>>[1]> & { headers: Record<string, string> };

const grant = z.object({
  token: z.string().optional(),
  access_token: z.string().optional(),
  // The specification's default.
  expires_in: z.number().default(60),
});

/** Calls one registry, with tokens once it has asked for them. The call's own `authorization` is the login. */
export class RegistryTokens {
  /** The token service, with the registry's name for itself. */
  #service?: URL;
  readonly #held = new Map<string, { token: string; renewAt: number }>();

  async request(url: URL, options: Options): Promise<Dispatcher.ResponseData> {
    const scopes = scopesFor(url);
    const send = async (): Promise<Dispatcher.ResponseData> => {
      const bearer = this.#service && { authorization: `Bearer ${await this.#token(this.#service, scopes, options)}` };
      return request(url, { ...options, headers: { ...options.headers, ...bearer } });
    };
    const response = await send();
    // A stream cannot be sent twice. Its upload was begun by another call, so its token is already at hand.
    const canRepeat = options.body === undefined || Buffer.isBuffer(options.body);
    const service = response.statusCode === 401 && canRepeat && tokenService(response.headers["www-authenticate"], url);
    if (!service) return response;
    await response.body.dump();
    this.#service = service;
    this.#held.delete(scopes.join(" "));
    return send();
  }

  async #token(service: URL, scopes: string[], { headers, dispatcher }: Options): Promise<string> {
    const held = this.#held.get(scopes.join(" "));
    if (held && performance.now() < held.renewAt) return held.token;
    const url = new URL(service);
    for (const scope of scopes) url.searchParams.append("scope", scope);
    const askedAt = performance.now();
    const login = { authorization: headers.authorization };
    const { statusCode, body } = await request(url, {
      dispatcher,
      headers: login,
      signal: AbortSignal.timeout(60_000),
    });
    // The answer may hold a token, so no error quotes it.
    const granted = grant.safeParse(parseJson(await body.text())).data;
    const token = statusCode === 200 && (granted?.token || granted?.access_token);
    if (!granted || !token) {
      const refusal = login.authorization ? "refused the login" : "wants a login";
      const cause = statusCode === 401 || statusCode === 403 ? refusal : "gave no token";
      throw new Error(`its token service at ${url.origin} ${cause} (${statusCode})`);
    }
    this.#held.set(scopes.join(" "), { token, renewAt: askedAt + (granted.expires_in * 1000) / 2 });
    return token;
  }
}

/** One token serves all the calls of a push to a repository. Mounting a blob also reads the repository that has it. */
function scopesFor({ pathname, searchParams }: URL): string[] {
  const repository = /^\/v2\/(.+)\/(?:blobs\/uploads\/[^/]*|blobs\/[^/]+|manifests\/[^/]+)$/.exec(pathname)?.[1];
  const from = searchParams.get("from");
  return [...(repository ? [`repository:${repository}:pull,push`] : []), ...(from ? [`repository:${from}:pull`] : [])];
}

/** Where a challenge says that tokens are had. It may well be another host, but a login never leaves TLS for it. */
export function tokenService(header: string | string[] | undefined, registry: URL): URL | undefined {
  const challenge = /(?:^|,)\s*Bearer\s+(.*)/i.exec([header ?? []].flat().join(","))?.[1] ?? "";
  const field = (name: string): string | undefined => new RegExp(`\\b${name}="([^"]*)"`, "i").exec(challenge)?.[1];
  const [url, service] = [URL.parse(field("realm") ?? ""), field("service")];
  if (!url) return undefined;
  if (url.protocol !== "https:" && url.protocol !== registry.protocol)
    throw new Error(`it names a token service without TLS, ${url.origin}, which would expose the login`);
  if (service) url.searchParams.set("service", service);
  return url;
}
