import type { KubeObject, Ref } from "../kube/objects/objects.js";

/** A role or binding that follows a cluster's namespaces or its custom resources. */
export interface Grant extends KubeObject {
  rules?: object[] | null;
  roleRef?: object;
  subjects?: object[];
}

/** What members' rights depend on. Only the grants come with more than their metadata. */
export interface Inventory {
  namespaces: KubeObject[];
  /** CustomResourceDefinitions. */
  definitions: KubeObject[];
  /** The APIServices that servers other than the API server answer for. */
  aggregatedApis: KubeObject[];
  /** The ServiceAccounts that stand for people. */
  accounts: KubeObject[];
  grants: Grant[];
  /** Every ServiceAccount, and the Secrets that hold long-lived tokens. */
  allAccounts: KubeObject[];
  tokenSecrets: KubeObject[];
}

/** What keeps a restore from bringing revoked tokens back. Objects are named as `namespace/name`. */
export interface Revocations {
  /** The UID that a restored ServiceAccount gets, unless it is left alone. */
  uidAfter(account: string): string | undefined;
  /** The Secrets that are left out. */
  secrets: string[];
}

export interface MemberApi {
  /** From memory, after the first call. */
  inventory(): Promise<Inventory>;
  /** Whether the API server refuses an owner what the guardrails forbid. It is put to the test. */
  isGuarded(): Promise<boolean>;
  /** Makes the person's account, if need be. The token ends when that is removed. */
  issueToken(account: Ref, username: string, lifetimeMs: number): Promise<string>;
  grant(grant: Grant): Promise<void>;
  /** Removes an account or a grant. */
  remove(object: KubeObject): Promise<void>;
}
