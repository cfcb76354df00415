// Reads role bindings as etcd holds them, so that a restore can judge them before any API server obeys them.

import protobuf from "protobufjs";
import type { Ref } from "../../kube/objects/objects.js";
import { namespacedName } from "../../kube/objects/objects.js";
import { shortList } from "../../words.js";
import { reservedPrefixes } from "../manifests/identities.js";

/** Only the fields that are read here. RoleBindings and ClusterRoleBindings have the same ones. */
const { root } = protobuf.parse(`
  syntax = "proto3";
  message Envelope { Binding object = 2; }
  message Binding { Metadata metadata = 1; repeated Named subjects = 2; Named role = 3; }
  message Metadata { string name = 1; string namespace = 3; }
  message Named { string kind = 1; string name = 3; }
`);
/** Kubernetes puts this before the envelope. */
const magic = "k8s\0";

interface Binding {
  metadata: Ref;
  subjects: { kind: string; name: string }[];
  role: { name: string };
}

/**
 * What a binding gives to people, such as `ClusterRoleBinding ops: cluster-admin for User bob`. Nothing if it names
 * only ServiceAccounts, or is one of Kubernetes' or Sendan's own as they make it.
 */
export function describeGrant(stored: Buffer): string | undefined {
  const envelope = root.lookupType("Envelope").decode(stored.subarray(magic.length));
  const { metadata, subjects, role } = (envelope as unknown as { object: Binding }).object;
  const people = subjects.filter(({ kind }) => kind !== "ServiceAccount");
  const isReserved = ({ name }: { name: string }): boolean =>
    reservedPrefixes.some((prefix) => name.startsWith(prefix));
  const isBuiltIn = (isReserved(metadata) || metadata.name === "cluster-admin") && people.every(isReserved);
  if (people.length === 0 || isBuiltIn) return undefined;
  const names = shortList(people.map(({ kind, name }) => `${kind} ${name}`));
  return `${metadata.namespace ? "RoleBinding" : "ClusterRoleBinding"} ${namespacedName(metadata)}: ${role.name} for ${names}`;
}
