import { existsSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";

/** The folder that holds package.json, whether this runs from src/ or from dist/. */
export const packageRoot: string = resolve(import.meta.dirname, "../..");

/** The one spelling of an absolute path, through any links, whether or not its end exists. */
export function canonicalPath(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(canonicalPath(dirname(path)), basename(path));
}

/** Where one installation keeps its state. */
export function homeFolder(): string {
  const { SENDAN_HOME, XDG_STATE_HOME } = process.env;
  return resolve(SENDAN_HOME || join(XDG_STATE_HOME || join(homedir(), ".local/state"), "sendan"));
}

/** Where a person's own files go, which no purge deletes. */
export function configFolder(): string {
  return resolve(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "sendan");
}

/** Where programs and built images are kept. Installations may share it. */
export function cacheFolder(): string {
  const { SENDAN_CACHE, XDG_CACHE_HOME } = process.env;
  return resolve(SENDAN_CACHE || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "sendan"));
}
