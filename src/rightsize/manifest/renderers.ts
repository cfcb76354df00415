import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { devNull, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { Failure } from "../../errors.js";
import { isOnPath } from "../../host/packages.js";
import { cachedProgram, helmProgram, helmVersion, kubectlProgram } from "../../host/programs.js";
import { endingSignals } from "../../host/signals.js";
import { managerVersion } from "../../images/versions.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { MiB } from "../usage.js";
import { describeSkipped, parseManifest } from "./file.js";

/** Why a kustomization or a chart gives no objects. The run goes on without it. */
export class CannotRender extends Failure {}

export interface RenderOptions {
  /** Whether remote bases and charts, and the programs themselves, may be downloaded. */
  fetch?: boolean;
}

/** Renderers see only a copy of their input, so trying an edit touches nothing of the user's. */
export async function inScratchFolder<T>(
  files: Iterable<[path: string, content: string | Buffer]>,
  work: (folder: string) => Promise<T>,
): Promise<T> {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "sendan-render-")));
  const remove = () => {
    for (const signal of endingSignals) process.off(signal, interrupted);
    rmSync(folder, { recursive: true, force: true });
  };
  // The copy may hold a secret generator's input, so it is removed even on Ctrl-C.
  const interrupted = (signal: NodeJS.Signals) => {
    remove();
    if (process.listenerCount(signal) === 0) process.kill(process.pid, signal);
  };
  for (const signal of endingSignals) process.on(signal, interrupted);
  try {
    for (const [path, content] of files) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), content);
    }
    return await work(folder);
  } finally {
    remove();
  }
}

/** Builds `target`, within a scratch folder. Plugins are off unless a flag enables them, and none does. */
export async function runKustomize(
  scratch: string,
  target: string,
  options: RenderOptions & { charts?: boolean },
): Promise<KubeObject[]> {
  const [program, verb] = isOnPath("kustomize")
    ? ["kustomize", "build"]
    : [await findProgram("kubectl", options), "kustomize"];
  const helm = options.charts ? ["--enable-helm", "--helm-command", await findProgram("helm", options)] : [];
  // As in Flux, a file may lie outside its kustomization's folder. Only those of the repository were copied.
  const args = [verb, join(scratch, target), "--load-restrictor", "LoadRestrictionsNone", ...helm];
  return parseRendered(await run("kustomize", program, args, scratch, options)).map(({ object }) => object);
}

export async function runHelm(scratch: string, args: string[], options: RenderOptions): Promise<string> {
  return run("helm", await findProgram("helm", options), args, scratch, options);
}

/** The objects that a renderer printed, each with the template that Helm says it came from. */
export function parseRendered(output: string): { object: KubeObject; template?: string }[] {
  return output.split(/^---\r?\n/m).flatMap((text) => {
    const template = /^# Source: [^/\n]*\/(.*)/.exec(text)?.[1];
    // Schemas are most of many charts, and parsing them would take most of the time.
    if (/^kind: CustomResourceDefinition\r?$/m.test(text)) {
      return { object: { kind: "CustomResourceDefinition", metadata: { name: "" }, text }, template };
    }
    const { objects, skipped, documents } = parseManifest(template ?? "the rendering", text);
    if (skipped[0] && documents.includes(undefined)) throw new CannotRender(describeSkipped(skipped[0]));
    return [...objects.keys()].map((object) => ({ object, template }));
  });
}

const programs = {
  helm: { version: helmVersion, download: helmProgram },
  kubectl: { version: managerVersion, download: kubectlProgram },
};

async function findProgram(name: keyof typeof programs, { fetch }: RenderOptions): Promise<string> {
  const { version, download } = programs[name];
  const program = isOnPath(name) ? name : fetch ? await download(version) : cachedProgram(name, version);
  if (program) return program;
  throw new CannotRender(
    `rendering it needs ${name}, which is not on PATH. Install it, or pass --fetch to download it.`,
  );
}

async function run(name: string, program: string, args: string[], scratch: string, { fetch }: RenderOptions) {
  const env = {
    KUBECONFIG: devNull,
    HELM_PLUGINS: join(scratch, ".no-plugins"),
    GIT_TERMINAL_PROMPT: "0",
    GIT_ALLOW_PROTOCOL: fetch ? "https:http:ssh" : "none",
  };
  const limits = { timeout: 120_000, maxBuffer: 64 * MiB };
  const result = await execa(program, args, {
    ...limits,
    cwd: scratch,
    env,
    stdin: "ignore",
    stripFinalNewline: false,
    cleanup: false,
    reject: false,
  });
  if (!result.failed) return result.stdout;
  const said = result.stderr.slice(Math.max(0, result.stderr.search(/^error/im))).replace(/^error: /i, "");
  const cause = said
    .replaceAll(scratch, "")
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .slice(0, 600);
  throw new CannotRender(
    `${name} failed: ${result.timedOut ? "it took over two minutes" : cause || result.shortMessage}`,
  );
}
