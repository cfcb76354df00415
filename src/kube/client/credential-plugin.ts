// A kubeconfig's `exec`: a program that prints a token or a client certificate.
import { execa } from "execa";
import { z } from "zod";
import { Failure } from "../../errors.js";
import { parseJson } from "../../json.js";
import type { Connection, Credentials } from "./transport.js";

export interface Plugin {
  apiVersion: string;
  command: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  installHint?: string | null;
  interactiveMode?: "Never" | "IfAvailable" | "Always" | null;
  /** What it is told of the cluster, if it has asked for that. */
  cluster?: object;
}

interface Issued {
  credentials: Credentials;
  expires: number;
}

/** A plug-in that has just printed the refused credentials again is not asked for this long. */
const restMs = 10_000;

/** Runs the plug-in when its credentials are about to expire, or have been refused. Calls that come at once share a run. */
export function pluginCredentials(plugin: Plugin): Required<Pick<Connection, "credentials" | "refused">> {
  let running: Promise<Credentials> | undefined;
  let last: Issued | undefined;
  let isRefused = false;
  let restsUntil = 0;
  const renew = async (): Promise<Credentials> => {
    const issued = await run(plugin);
    if (isRefused && areSame(issued.credentials, last?.credentials)) restsUntil = Date.now() + restMs;
    [last, isRefused] = [issued, false];
    return issued.credentials;
  };
  return {
    credentials() {
      if (last && !isRefused && Date.now() < last.expires - 10_000) return last.credentials;
      running ??= renew().finally(() => (running = undefined));
      return running;
    },
    refused(credentials) {
      if (!areSame(credentials, last?.credentials)) return true;
      isRefused = Date.now() >= restsUntil;
      return isRefused;
    },
  };
}

function areSame(one: Credentials, other?: Credentials): boolean {
  return one.token === other?.token && one.cert === other?.cert;
}

const text = z.string().nullish();
const execCredential = z.object({
  status: z.object({ token: text, clientCertificateData: text, clientKeyData: text, expirationTimestamp: text }),
});

async function run(plugin: Plugin): Promise<Issued> {
  const { apiVersion, command, interactiveMode, cluster } = plugin;
  const fault = (what: string) => new Failure(`the kubeconfig's credential plug-in ${what}`.trim());
  const interactive = interactiveMode !== "Never" && process.stdin.isTTY === true;
  if (interactiveMode === "Always" && !interactive) throw fault(`${command} needs a terminal. Run this at one.`);
  const env = {
    ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: "ExecCredential", spec: { interactive, cluster } }),
  };
  const stdin = interactive ? "inherit" : "ignore";
  const options = { env, stdin, stderr: "inherit", timeout: 5 * 60_000, reject: false } as const;
  const { failed, stdout, code, exitCode, signal, timedOut } = await execa(command, plugin.args ?? [], options);
  // Its arguments stay out of the message, since they may hold a client's secret.
  if (code) throw fault(`${command} cannot be run: ${code}\n${plugin.installHint ?? ""}`);
  if (timedOut) throw fault(`${command} did not end in 5 minutes.`);
  if (failed) throw fault(`${command} failed with ${signal ?? `exit code ${exitCode}`}.`);

  const status = execCredential.safeParse(parseJson(stdout)).data?.status;
  if (!status) throw fault(`${command} did not print an ExecCredential.`);
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = status;
  if (cert || key ? !(cert && key) : !token) throw fault(`${command} printed no token, or half a client certificate.`);
  const expires = Date.parse(expirationTimestamp ?? "") || Number.POSITIVE_INFINITY;
  return { credentials: { token: token || undefined, ...(cert && key && { cert, key }) }, expires };
}
