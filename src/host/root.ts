import { Failure } from "../errors.js";

export const needsLinux =
  "A manager needs Debian or Ubuntu. To use another host's, set SENDAN_KUBECONFIG to your kubeconfig for it.";

export function isRoot(): boolean {
  return process.getuid?.() === 0;
}

export function requireRoot(toDo: string): void {
  if (process.platform !== "linux") throw new Failure(`cannot ${toDo} on ${process.platform}. ${needsLinux}`);
  if (!isRoot())
    throw new Failure(`cannot ${toDo} without root: that takes namespaces and mounts. Run Sendan with sudo.`);
}
