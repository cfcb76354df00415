import { join } from "node:path";
import type { ApiAccess } from "./api-access.js";
import type { Ports } from "./ports.js";

/** The manager's own state, apart from the clouds': the folder of its keys and etcd's data, and its ports. */
export interface ManagerState {
  folder: string;
  ports: Ports;
  apiAccess?: ApiAccess;
  /** The default is in the folder. */
  auditLog?: string;
}

export type AuthorityName = "ca" | "etcd-ca";
export type HolderName = "etcd" | "etcd-client" | "kube-apiserver" | "admin" | "controllers" | "webhook";

export function keysFile({ folder }: ManagerState): string {
  return join(folder, "keys.json");
}

export function etcdData({ folder }: Pick<ManagerState, "folder">): string {
  return join(folder, "etcd");
}

/** A file that is made from the keys, and made again if it is lost. */
export function pkiFile({ folder }: ManagerState, name: string): string {
  return join(folder, "pki", name);
}

export function certFile(state: ManagerState, name: AuthorityName | HolderName): string {
  return pkiFile(state, `${name}.crt`);
}

export function keyFile(state: ManagerState, name: HolderName): string {
  return pkiFile(state, `${name}.key`);
}
