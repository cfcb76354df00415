// Whom the embedded manager's API server admits by OIDC, and what it records of everybody.
import { createHash } from "node:crypto";
import { group } from "../../api/names.js";
import { controllersUser, reservedPrefixes } from "../manifests/identities.js";
import type { ApiAccess } from "./api-access.js";

/** A file of the API server's. Its name changes with its text, so a change shows in the arguments and restarts it. */
export interface PolicyFile {
  name: string;
  text: string;
}

function policyFile(stem: string, content: object): PolicyFile {
  const text = JSON.stringify(content);
  return { name: `${stem}-${createHash("sha256").update(text).digest("hex").slice(0, 12)}.json`, text };
}

/** Names get no prefix, so that a Tenant's members read as the issuer spells them. Reserved ones are refused instead. */
export function authenticationFile(oidc: NonNullable<ApiAccess["oidc"]>): PolicyFile {
  const isFree = (name: string): string => `${JSON.stringify(reservedPrefixes)}.all(p, !${name}.startsWith(p))`;
  const authenticator = {
    issuer: { url: oidc.issuer, audiences: [oidc.clientId], certificateAuthority: oidc.ca },
    claimMappings: {
      username: { claim: oidc.usernameClaim, prefix: "" },
      groups: { claim: oidc.groupsClaim, prefix: "" },
    },
    userValidationRules: [
      { expression: isFree("user.username"), message: "the user's name is reserved" },
      { expression: `user.groups.all(g, ${isFree("g")})`, message: "a group's name is reserved" },
    ],
  };
  return policyFile("authentication", {
    apiVersion: "apiserver.config.k8s.io/v1",
    kind: "AuthenticationConfiguration",
    jwt: [authenticator],
  });
}

/** Who did what to which object. Bodies are kept only for kinds that have no place for a secret. */
export function auditFile(): PolicyFile {
  const reads = ["get", "list", "watch"];
  const machinery = [
    { users: [controllersUser, "system:apiserver", "system:kube-controller-manager"] },
    { userGroups: ["system:serviceaccounts:kube-system"] },
  ];
  const chatter = [
    { group, resources: ["*/status"] },
    { group: "coordination.k8s.io", resources: ["leases"] },
    { group: "", resources: ["events"] },
  ];
  const plain = [{ group, resources: ["clusters", "backups", "tenants"] }, { group: "rbac.authorization.k8s.io" }];
  return policyFile("audit", {
    apiVersion: "audit.k8s.io/v1",
    kind: "Policy",
    omitStages: ["RequestReceived"],
    omitManagedFields: true,
    rules: [
      { level: "None", nonResourceURLs: ["/healthz*", "/livez*", "/readyz*"] },
      ...machinery.flatMap((who) => [
        { level: "None", ...who, verbs: reads },
        { level: "None", ...who, resources: chatter },
      ]),
      { level: "Request", verbs: ["create", "update", "patch"], resources: plain },
      { level: "Metadata" },
    ],
  });
}
