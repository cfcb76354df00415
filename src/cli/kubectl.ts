import { isOnPath } from "../host/packages.js";
import { cachedProgram } from "../host/programs.js";
import { typedPath } from "./output.js";

/** How this person can run kubectl: by its name, or by the path of one that Sendan has fetched. Otherwise undefined. */
export function typedKubectl(version: string): string | undefined {
  if (isOnPath("kubectl")) return "kubectl";
  const cached = cachedProgram("kubectl", version);
  return cached && typedPath(cached);
}
