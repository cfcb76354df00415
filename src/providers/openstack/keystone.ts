import { z } from "zod";
import { CloudError } from "../drivers.js";
import type { Account } from "./clouds-yaml.js";
import { type Service, serviceNames } from "./refusals.js";
import { type Call, parseAnswer, type Transport } from "./transport.js";

const endpoint = z.object({ interface: z.string(), region_id: z.string().nullish(), url: z.string() });
const tokenReply = z.object({
  token: z.object({
    issued_at: z.string(),
    expires_at: z.string(),
    project: z.object({ id: z.string() }),
    catalog: z.array(z.object({ type: z.string(), endpoints: z.array(endpoint) })),
  }),
});
export type Catalog = z.output<typeof tokenReply>["token"]["catalog"];

export interface Session {
  token: string;
  projectId: string;
  catalog: Catalog;
}

/** Keystone can lock an account after a few wrong passwords, so a refused login is not tried again for this long. */
const refusalStandsMs = 60_000;

/** Keeps one token, and gets the next before it expires. */
export class Keystone {
  #current?: { session: Promise<Session>; token?: string; renewAt: number };

  constructor(
    readonly account: Account,
    readonly transport: Transport,
  ) {}

  session(): Promise<Session> {
    if (this.#current && performance.now() < this.#current.renewAt) return this.#current.session;
    const next: { session: Promise<Session>; token?: string; renewAt: number } = {
      renewAt: Number.POSITIVE_INFINITY,
      session: this.#logIn().then(
        ({ lifetimeMs, ...session }) => {
          Object.assign(next, { token: session.token, renewAt: performance.now() + 0.8 * lifetimeMs });
          return session;
        },
        (error) => {
          next.renewAt = performance.now() + (error.kind === "denied" ? refusalStandsMs : 0);
          throw error;
        },
      ),
    };
    this.#current = next;
    return next.session;
  }

  /** A service has refused this token. Of several callers who find that out, only the first causes a login. */
  discard(token: string): void {
    if (this.#current?.token === token) this.#current = undefined;
  }

  async #logIn(): Promise<Session & { lifetimeMs: number }> {
    const { authUrl, auth, secret } = this.account;
    const url = `${authUrl}/auth/tokens`;
    const call: Call = { service: "identity", method: "POST", url, json: { auth }, secrets: [secret] };
    const answer = await this.transport.send(call);
    // An application credential that has been deleted is a 404, which must never read as "the server is gone".
    if (answer.status === 401 || answer.status === 404) {
      const wayOut =
        "Check auth_url, and the user, password and project or the application credential, in clouds.yaml.";
      throw new CloudError("denied", `Keystone at ${authUrl} refused the credentials (${answer.status}). ${wayOut}`);
    }
    const reply = tokenReply.safeParse(parseAnswer(call, answer)).data?.token;
    const token = answer.headers["x-subject-token"];
    if (!reply || typeof token !== "string") {
      throw new CloudError("denied", `${authUrl} gave no token for a project. Check auth_url in clouds.yaml.`);
    }
    return { token, projectId: reply.project.id, catalog: reply.catalog, lifetimeMs: tokenLifetimeMs(reply) };
  }
}

/** Both times are Keystone's, so this host's clock does not matter. They are in UTC, though not always marked so. */
export function tokenLifetimeMs({ issued_at, expires_at }: { issued_at: string; expires_at: string }): number {
  const instant = (text: string): number => Date.parse(/(Z|[+-]\d\d:?\d\d)$/.test(text) ? text : `${text}Z`);
  return instant(expires_at) - instant(issued_at);
}

const versions: Record<Service, string> = {
  identity: "v3",
  compute: "v2.1",
  network: "v2.0",
  image: "v2",
  "load-balancer": "v2",
  dns: "v2",
  "block-storage": "v3",
};

/** Most catalogs still have Cinder under its older type. */
const isOf = (service: Service, type: string): boolean =>
  type === service || (service === "block-storage" && type === "volumev3");

type Place = Pick<Account, "region" | "interface" | "overrides">;

/** The region that is used: the one asked for, or the only one that has Nova. */
export function chooseRegion(catalog: Catalog, { region }: Place): string {
  const nova = catalog.filter(({ type }) => type === "compute").flatMap(({ endpoints }) => endpoints);
  const regions = [...new Set(nova.map(({ region_id }) => region_id ?? ""))];
  const chosen = region ?? (regions.length > 1 ? undefined : (regions[0] ?? ""));
  if (chosen !== undefined && (regions.length === 0 || regions.includes(chosen))) return chosen;
  throw new CloudError("invalid", `clouds.yaml: set region_name to one of: ${regions.join(", ")}`);
}

function listedUrl(service: Service, catalog: Catalog, place: Place): string | undefined {
  const region = chooseRegion(catalog, place);
  const listed = catalog
    .filter(({ type }) => isOf(service, type))
    .flatMap(({ endpoints }) => endpoints)
    .find((one) => one.interface === place.interface && (one.region_id ?? region) === region);
  return (place.overrides[service] ?? listed?.url)?.replace(/\/+$/, "");
}

const waysAround: Partial<Record<Service, string>> = {
  dns: " Without Designate, leave dnsZone out.",
  "block-storage": " Without Cinder, leave bootVolume out.",
};

/** Fails with the name of each of these services that the catalog lacks. */
export function requireServices(services: Service[], catalog: Catalog, place: Place): void {
  const lacking = services.filter((service) => !listedUrl(service, catalog, place));
  if (lacking.length === 0) return;
  const names = lacking.map((service) => serviceNames[service]).join(", ");
  const missing = `the catalog has no ${place.interface} endpoint of ${names} in ${chooseRegion(catalog, place)}`;
  const around = lacking.map((service) => waysAround[service] ?? "").join("");
  throw new CloudError("invalid", `${missing}. Check interface in clouds.yaml, or ask the cloud's operator.${around}`);
}

/** A service's URL with its version, which the operator may or may not have put in the catalog. */
export function serviceUrl(service: Service, catalog: Catalog, place: Place): string {
  requireServices([service], catalog, place);
  const url = String(listedUrl(service, catalog, place));
  return /\/v\d[\d.]*(\/[^/]+)?$/.test(url) ? url : `${url}/${versions[service]}`;
}
