// Where people reach the embedded manager's API, and which OIDC issuer it trusts.
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, isIPv4 } from "node:net";
import { z } from "zod";
import { InputError, messageOf } from "../../errors.js";
import type { ManagerState } from "./state.js";

const loopback = "127.0.0.1";
const everywhere = "0.0.0.0";

export const apiAccessSchema = z.object({
  listen: z.ipv4().optional(),
  hostname: z.string().optional(),
  oidc: z
    .object({
      issuer: z.string(),
      clientId: z.string(),
      usernameClaim: z.string(),
      groupsClaim: z.string(),
      ca: z.string().optional(),
    })
    .optional(),
});
export type ApiAccess = z.output<typeof apiAccessSchema>;

/** As `sendan up` is given them. One that is left out stays as it was, and `false` clears it. */
export interface ApiAccessOptions {
  listen?: string;
  hostname?: string | false;
  oidc?: boolean;
  oidcIssuer?: string;
  oidcClientId?: string;
  oidcUsernameClaim?: string;
  oidcGroupsClaim?: string;
  oidcCaFile?: string;
}

export function listenAddress({ apiAccess }: ManagerState): string {
  return apiAccess?.listen ?? loopback;
}

function localAddress(state: ManagerState): string {
  return listenAddress(state) === everywhere ? loopback : listenAddress(state);
}

/** The API, for programs on this host. */
export function apiUrl(state: ManagerState): string {
  return `https://${localAddress(state)}:${state.ports.api}`;
}

/** The API, for the kubeconfigs that people are handed. */
export function publicUrl(state: ManagerState): string {
  return `https://${state.apiAccess?.hostname ?? localAddress(state)}:${state.ports.api}`;
}

/** What the API's certificate is good for. */
export function apiHosts(state: ManagerState): string[] {
  return [...new Set([loopback, "localhost", localAddress(state), state.apiAccess?.hostname ?? loopback])];
}

/** Refuses whatever would keep the API server from starting, since the one that runs is about to be stopped. */
export async function resolveApiAccess(options: ApiAccessOptions, before: ApiAccess = {}): Promise<ApiAccess> {
  const { listen = before.listen, hostname = before.hostname } = options;
  if (options.listen !== undefined) await checkAddress(options.listen);
  if (typeof hostname === "string" && !z.hostname().safeParse(hostname).success) {
    throw new InputError(`--hostname ${hostname}: write a DNS name or an IPv4 address, with no scheme or port.`);
  }
  if (listen === everywhere && !hostname) {
    throw new InputError(`--listen ${everywhere} gives kubeconfigs no address to name. Add --hostname NAME.`);
  }
  const oidc = await oidcFrom(options, before.oidc);
  return { ...(listen && { listen }), ...(hostname && { hostname }), ...(oidc && { oidc }) };
}

async function checkAddress(address: string): Promise<void> {
  if (!isIPv4(address)) throw new InputError(`--listen ${address}: write an IPv4 address of this host, with no port.`);
  const probe = createServer().listen(0, address);
  await once(probe, "listening").catch((error) => {
    throw new InputError(`cannot listen on ${address}: ${messageOf(error)}. Choose an address of this host.`);
  });
  probe.close();
}

async function oidcFrom(options: ApiAccessOptions, before: ApiAccess["oidc"]): Promise<ApiAccess["oidc"]> {
  const { oidcIssuer, oidcClientId, oidcUsernameClaim, oidcGroupsClaim, oidcCaFile } = options;
  const given = [oidcIssuer, oidcClientId, oidcUsernameClaim, oidcGroupsClaim, oidcCaFile];
  if (given.every((value) => value === undefined)) return options.oidc === false ? undefined : before;
  if (options.oidc === false) throw new InputError("--no-oidc turns OIDC off. Drop it, or the --oidc-* options.");
  if (given.includes("")) throw new InputError("An --oidc-* option is empty. Give it a value, or leave it out.");

  const [issuer, clientId] = [oidcIssuer ?? before?.issuer, oidcClientId ?? before?.clientId];
  if (!issuer || !clientId) throw new InputError("OIDC needs both --oidc-issuer and --oidc-client-id.");
  if (!URL.canParse(issuer) || !/^https:\/\/[^\s@?#/][^\s@?#]*$/.test(issuer)) {
    throw new InputError("--oidc-issuer must be an https URL with no user, query or fragment, as its tokens give it.");
  }
  // An authority that was trusted for one issuer says nothing of the next.
  const ca = oidcCaFile ? await readAuthority(oidcCaFile) : issuer === before?.issuer ? before.ca : undefined;
  return {
    issuer,
    clientId,
    usernameClaim: oidcUsernameClaim ?? before?.usernameClaim ?? "email",
    groupsClaim: oidcGroupsClaim ?? before?.groupsClaim ?? "groups",
    ...(ca && { ca }),
  };
}

/** Just the certificates of a PEM file, which may hold a key or comments too. */
async function readAuthority(file: string): Promise<string> {
  try {
    const blocks = (await readFile(file, "utf8")).match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
    if (!blocks) throw new Error("it holds no certificate");
    return blocks.map((block) => new X509Certificate(block).toString()).join("");
  } catch (error) {
    throw new InputError(`--oidc-ca-file ${file}: ${messageOf(error)}. Give the issuer's authority, as PEM.`);
  }
}
