import { Composer, LineCounter } from "yaml";
import { z } from "zod";
import { isRecord } from "../../kube/objects/merge-patch.js";
import { boundedTokens, YamlRefusal } from "../../kube/objects/yaml.js";
import { CloudError } from "../drivers.js";

/** One entry of a clouds.yaml. */
export interface Account {
  /** Keystone's URL, up to and with `/v3`. */
  authUrl: string;
  /** The `auth` of a request for a token. */
  auth: { identity: object; scope?: object };
  /** The password or secret in it, which no message may show. */
  secret: string;
  region?: string;
  interface: string;
  /** URLs to use in place of the catalog's, by service type. */
  overrides: Record<string, string>;
  /** The path that `cacert` names. */
  caFile?: string;
  verify: boolean;
}

const limits = { kibibytes: 256, tokens: 50_000, depth: 32, aliases: 100 };
const refusal = (cause: string): CloudError => new CloudError("invalid", `clouds.yaml: ${cause}`);

const texts = z.record(z.string(), z.unknown()).transform((fields) => {
  const given = Object.entries(fields).filter((field): field is [string, string] => typeof field[1] === "string");
  // OpenStack's own tools take `project-name` for `project_name`.
  return Object.fromEntries(
    given.filter(([, value]) => value).map(([key, value]) => [key.replaceAll("-", "_"), value]),
  );
});
const regions = z.array(z.union([z.string(), z.object({ name: z.string() }).transform(({ name }) => name)]));

/** Reads the entry called `cloud`, or the only one. As for OpenStack's own tools, secure.yaml may hold the secrets. */
export function readAccount(files: { clouds: string; secure?: string }, cloud?: string): Account {
  const entries = parseClouds(files.clouds, "clouds.yaml");
  const names = Object.keys(entries);
  const name = cloud ?? (names.length === 1 ? names[0] : undefined);
  if (name === undefined || !names.includes(name)) {
    const cause = cloud ? `there is no cloud "${cloud}"` : "it does not hold exactly one cloud";
    throw refusal(`${cause}. Name one of: ${names.join(", ") || "(none)"}`);
  }
  const layers = [entries[name], files.secure && parseClouds(files.secure, "secure.yaml")[name]].filter(isRecord);
  const merged = (part: (layer: Record<string, unknown>) => unknown): Record<string, string> =>
    Object.assign({}, ...layers.map((layer) => texts.safeParse(part(layer)).data));
  const entry = merged((layer) => layer);
  const auth = { ...entry, ...merged((layer) => layer.auth) };

  const listed = regions.safeParse(layers[0]?.regions).data ?? [];
  if (!entry.region_name && listed.length > 1) throw refusal(`${name} has several regions. Set its region_name.`);
  const overrides = Object.entries(entry).flatMap(([key, url]) => {
    const service = /^(.+)_endpoint_override$/.exec(key)?.[1];
    return service ? [[service.replaceAll("_", "-"), webAddress(url, key)]] : [];
  });
  return {
    authUrl: `${webAddress(auth.auth_url, `${name}'s auth_url`).replace(/\/v3$/, "")}/v3`,
    ...login(name, auth),
    region: entry.region_name ?? listed[0],
    interface: (entry.interface ?? entry.endpoint_type ?? "public").toLowerCase().replace(/url$/, ""),
    overrides: Object.fromEntries(overrides),
    caFile: entry.cacert,
    verify: !/^(false|no|off)$/i.test(entry.verify ?? "") && !/^(true|yes|on)$/i.test(entry.insecure ?? ""),
  };
}

function login(name: string, given: Record<string, string>): Pick<Account, "auth" | "secret"> {
  const need = (key: string): string => {
    if (given[key]) return given[key];
    throw refusal(`${name} has no ${key}. Add it under auth.`);
  };
  const domainFor = (owner: "user" | "project"): object => {
    for (const prefix of [`${owner}_`, "", "default_"]) {
      const id = given[`${prefix}domain_id`] ?? given[`${prefix}domain`];
      if (id) return { id };
      if (given[`${prefix}domain_name`]) return { name: given[`${prefix}domain_name`] };
    }
    return owner === "project" ? domainFor("user") : { id: "default" };
  };
  const user = (): object =>
    given.user_id ? { id: given.user_id } : { name: need("username"), domain: domainFor("user") };

  const implied = given.application_credential_secret ? "applicationcredential" : "password";
  const type = given.auth_type?.toLowerCase().replace(/^v3/, "") ?? implied;
  if (type === "applicationcredential") {
    const secret = need("application_credential_secret");
    const { application_credential_id: id, application_credential_name: called } = given;
    const which = called && !id ? { name: called, user: user() } : { id: need("application_credential_id") };
    // It is bound to a project already, and Keystone refuses a scope beside it.
    const identity = { methods: ["application_credential"], application_credential: { ...which, secret } };
    return { auth: { identity }, secret };
  }
  if (type !== "password") {
    throw refusal(`${name} has the auth_type ${given.auth_type}. Use password or v3applicationcredential.`);
  }
  const secret = need("password");
  const id = given.project_id ?? given.tenant_id;
  const project = id ? { id } : { name: given.tenant_name ?? need("project_name"), domain: domainFor("project") };
  const identity = { methods: ["password"], password: { user: { ...user(), password: secret } } };
  return { auth: { identity, scope: { project } }, secret };
}

function webAddress(text: string | undefined, what: string): string {
  const url = URL.canParse(text ?? "") ? new URL(text ?? "") : undefined;
  if (url && /^https?:$/.test(url.protocol)) return url.origin + url.pathname.replace(/\/+$/, "");
  throw refusal(
    `${what} is ${text ? "not an http or https URL" : "missing"}. For example: https://cloud.example.com:5000`,
  );
}

/** A message gives the line, and never the text, which may be a password. */
function parseClouds(text: string, file: string): Record<string, unknown> {
  const refuse = (cause: string): CloudError => new CloudError("invalid", `${file}${cause}`);
  if (text.length > limits.kibibytes * 1024)
    throw refuse(` is larger than ${limits.kibibytes} KiB. Keep one cloud in it.`);
  if (/[\0\uFFFD]/.test(text)) throw refuse(" is not UTF-8 text. Save it as UTF-8.");
  const lines = new LineCounter();
  const notYaml = (offset: number): CloudError =>
    refuse(`:${lines.linePos(offset).line}: not valid YAML. Check indentation, colons, quotes and repeated keys.`);
  // With this schema every value is text, so a password such as 0123 or 1e5 stays as it was typed.
  const composer = new Composer({ schema: "failsafe", merge: true, logLevel: "silent" });
  const contents: unknown[] = [];
  try {
    for (const document of composer.compose(boundedTokens(text.replace(/\r\n?/g, "\n"), lines, limits))) {
      const [flaw] = [...document.errors, ...document.warnings];
      if (flaw) throw notYaml(flaw.pos[0]);
      contents.push(document.toJS({ maxAliasCount: limits.aliases }));
    }
  } catch (error) {
    if (error instanceof CloudError) throw error;
    if (!(error instanceof YamlRefusal)) throw refuse(": cannot expand its aliases. Quote a value that starts with *.");
    throw error.reason === "syntax" ? notYaml(error.offset) : refuse(`: ${error.message}`);
  }
  const clouds = contents.flatMap((content) => (isRecord(content) && isRecord(content.clouds) ? [content.clouds] : []));
  if (clouds.length > 1) throw refuse(" holds several documents. Put all clouds under one clouds key.");
  if (clouds[0]) return clouds[0];
  throw refuse(' has no "clouds:" with entries indented under it. An openrc script will not do: download clouds.yaml.');
}
