import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { execa } from "execa";
import { z } from "zod";
import { Failure, InputError, messageOf } from "../../errors.js";
import { chooseFrom } from "../../words.js";
import { credentialsFromFiles } from "./in-cluster.js";
import { parseKubeconfig } from "./kubeconfig-text.js";
import type { Connection, Credentials } from "./transport.js";

const text = z.string().nullish();
/** kubectl reads YAML 1.1, where `yes` and `off` are booleans. */
const flag = z.union([z.boolean(), z.stringbool()]).optional();

const clusterEntry = z.object({
  server: z.url({ protocol: /^https?$/ }),
  "certificate-authority": text,
  "certificate-authority-data": text,
  "tls-server-name": text,
  "insecure-skip-tls-verify": flag,
  "proxy-url": z.never("is not supported: give the server's own address").optional(),
});

const plugin = z.object({
  apiVersion: z.string(),
  command: z.string(),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
  installHint: text,
  provideClusterInfo: flag,
});

const unsupported = z.never("is not supported: use a token, a client certificate or an exec plug-in").optional();

const userEntry = z.object({
  token: text,
  tokenFile: text,
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  exec: plugin.nullish(),
  "auth-provider": unsupported,
  username: unsupported,
  as: text,
  "as-groups": z.array(z.string()).nullish(),
});

const contextEntry = z.object({ cluster: z.string(), user: text, namespace: text });

const named = z.array(z.looseObject({ name: z.string() })).nullish();
const configFile = z.object({ "current-context": text, clusters: named, users: named, contexts: named });
type ConfigFile = z.output<typeof configFile> & { path: string };

/** The server and identity that kubectl would use: from `path`, or else from `$KUBECONFIG` or `~/.kube/config`. */
export function loadKubeconfig({ path, context: chosen }: { path?: string; context?: string } = {}): {
  connection: Connection;
  namespace: string;
} {
  const files = (path ? [path] : defaultPaths()).map(readConfig);
  const name = chosen ?? files.map((file) => file["current-context"]).find(Boolean);
  if (!name) throw new InputError(`${files[0]?.path} has no current-context. Set one with: kubectl config use-context`);

  const context = lookUp(files, "context", name, contextEntry);
  const cluster = lookUp(files, "cluster", context.cluster, clusterEntry);
  const user = context.user ? lookUp(files, "user", context.user, userEntry) : undefined;
  const fixed = {
    ca: pem(cluster, cluster["certificate-authority-data"], cluster["certificate-authority"]),
    cert: user && pem(user, user["client-certificate-data"], user["client-certificate"]),
    key: user && pem(user, user["client-key-data"], user["client-key"]),
    token: user?.token ?? undefined,
  };
  const renewed = user && renewedCredentials(user, { ...cluster, "certificate-authority-data": base64(fixed.ca) });
  const connection = {
    server: cluster.server,
    serverName: cluster["tls-server-name"] ?? undefined,
    insecure: cluster["insecure-skip-tls-verify"],
    actAs: user?.as ? { username: user.as, groups: user["as-groups"] ?? [] } : undefined,
    credentials: async () => ({ ...fixed, ...(await renewed?.()) }),
  };
  return { connection, namespace: context.namespace || "default" };
}

function defaultPaths(): string[] {
  const paths = (process.env.KUBECONFIG || join(homedir(), ".kube/config")).split(delimiter);
  const present = paths.filter((path) => existsSync(path));
  if (present.length > 0) return present;
  throw new InputError(`there is no kubeconfig at ${paths.join(" or ")}. Set KUBECONFIG to the cluster's kubeconfig.`);
}

function readConfig(path: string): ConfigFile {
  let content: unknown;
  try {
    content = parseKubeconfig(readFileSync(path));
  } catch (error) {
    throw new InputError(`cannot read the kubeconfig ${path}: ${messageOf(error)}`);
  }
  return { ...checked(configFile, content ?? {}, `${path} is not a kubeconfig`), path };
}

/** The first file that names an entry decides it, and paths in the entry are relative to that file. */
function lookUp<T>(
  files: ConfigFile[],
  kind: "cluster" | "user" | "context",
  name: string,
  schema: z.ZodType<T>,
): T & { folder: string } {
  const entries = files.flatMap(({ path, [`${kind}s` as const]: list }) =>
    (list ?? []).map((entry) => ({ path, entry })),
  );
  const found = entries.find(({ entry }) => entry.name === name);
  if (!found) {
    const [paths, names] = [files.map((file) => file.path), entries.map(({ entry }) => entry.name)];
    throw new InputError(`${paths.join(", ")}: no ${kind} "${name}". ${chooseFrom(names)}`);
  }
  const entry = checked(schema, found.entry[kind] ?? {}, `${found.path}: ${kind} "${name}"`);
  return { ...entry, folder: dirname(resolve(found.path)) };
}

function checked<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const problems = error.issues.map(({ path, message }) => [path.join("."), message].filter(Boolean).join(": "));
  throw new InputError(`${what}: ${problems.join("; ")}`);
}

function base64(text?: string): string | undefined {
  return text && Buffer.from(text).toString("base64");
}

function pem({ folder }: { folder: string }, data?: string | null, path?: string | null): string | undefined {
  if (data) return Buffer.from(data, "base64").toString();
  return path ? readFileSync(existing(folder, path), "utf8") : undefined;
}

function existing(folder: string, path: string): string {
  const file = resolve(folder, path);
  if (!existsSync(file)) throw new InputError(`the kubeconfig names ${file}, which does not exist. Correct the path.`);
  return file;
}

type Renewal = () => Credentials | Promise<Credentials>;

function renewedCredentials(
  { folder, exec, tokenFile }: z.output<typeof userEntry> & { folder: string },
  cluster: z.output<typeof clusterEntry>,
): Renewal | undefined {
  if (tokenFile) {
    const read = credentialsFromFiles({ token: existing(folder, tokenFile) });
    return () => ({ token: read().token?.trim() });
  }
  if (!exec) return undefined;
  const command = exec.command.includes("/") ? resolve(folder, exec.command) : exec.command;
  return cached(() => runPlugin({ ...exec, command }, cluster));
}

interface Issued {
  credentials: Credentials;
  expires: number;
}

/** Calls that come at once share one run. A failure is not kept. */
function cached(issue: () => Promise<Issued>): Renewal {
  let current: Promise<Credentials> | undefined;
  let renewAt = Number.POSITIVE_INFINITY;
  const renew = async (): Promise<Credentials> => {
    renewAt = Number.POSITIVE_INFINITY;
    try {
      const { credentials, expires } = await issue();
      renewAt = expires - 10_000;
      return credentials;
    } catch (error) {
      renewAt = 0;
      throw error;
    }
  };
  return () => {
    if (!current || Date.now() >= renewAt) current = renew();
    return current;
  };
}

async function runPlugin(exec: z.output<typeof plugin>, cluster: object): Promise<Issued> {
  const spec = { interactive: process.stdin.isTTY === true, cluster: exec.provideClusterInfo ? cluster : undefined };
  const env = {
    ...Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: exec.apiVersion, kind: "ExecCredential", spec }),
  };
  const stdin = spec.interactive ? "inherit" : "ignore";
  const options = { env, stdin, stderr: "inherit", timeout: 5 * 60_000, reject: false } as const;
  const { failed, stdout, shortMessage } = await execa(exec.command, exec.args ?? [], options);
  if (failed)
    throw new Failure(`the kubeconfig's credential plug-in failed: ${shortMessage}\n${exec.installHint ?? ""}`.trim());
  try {
    const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = JSON.parse(stdout).status;
    const expires = expirationTimestamp ? Date.parse(expirationTimestamp) : Number.POSITIVE_INFINITY;
    return { credentials: { token, ...(cert && { cert, key }) }, expires };
  } catch {
    throw new Failure(`the kubeconfig's credential plug-in ${exec.command} did not print an ExecCredential.`);
  }
}
