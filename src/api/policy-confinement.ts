// Keeps a member's ValidatingAdmissionPolicy out of the system's way.
import { isDeepStrictEqual } from "node:util";
import { confinementName, membersNamespaces, policyConfinement } from "./guardrail-expressions.js";
import { systemLabels } from "./guardrails.js";

interface Selector {
  matchExpressions?: object[];
}

export interface PolicySpec {
  paramKind?: object;
  matchConditions?: { name?: string; expression: string }[];
  matchConstraints?: { namespaceSelector?: Selector; objectSelector?: Selector; excludeResourceRules?: object[] };
}

const kubernetesNamespaces = ["kube-node-lease", "kube-public", "kube-system"];
const namespaces = [
  ...membersNamespaces,
  { key: "kubernetes.io/metadata.name", operator: "NotIn", values: kubernetesNamespaces },
];
const objects = systemLabels.map((key) => ({ key, operator: "DoesNotExist" }));

const rule = (group: string, resources: string[], operation = "*"): object => ({
  apiGroups: [group],
  apiVersions: ["*"],
  resources,
  operations: [operation],
  scope: "*",
});

/** What a machine needs to join and to leave, and its pods and volumes to move. */
const healing = [
  rule("", ["nodes", "nodes/status", "pods/binding", "pods/eviction", "pods/status"]),
  rule("", ["pods"], "DELETE"),
  rule("certificates.k8s.io", ["*/*"]),
  rule("storage.k8s.io", ["csinodes", "volumeattachments", "volumeattachments/status"]),
];

function including(present: object[] = [], wanted: object[]): object[] {
  return [...present, ...wanted.filter((one) => !present.some((other) => isDeepStrictEqual(one, other)))];
}

/** A policy whose parameter or its kind is missing refuses all that it matches, before any match condition is asked. */
function narrowed(constraints: PolicySpec["matchConstraints"] = {}): PolicySpec["matchConstraints"] {
  const { namespaceSelector, objectSelector, excludeResourceRules } = constraints;
  return {
    ...constraints,
    namespaceSelector: {
      ...namespaceSelector,
      matchExpressions: including(namespaceSelector?.matchExpressions, namespaces),
    },
    objectSelector: { ...objectSelector, matchExpressions: including(objectSelector?.matchExpressions, objects) },
    excludeResourceRules: including(excludeResourceRules, healing),
  };
}

/** The strategic merge patch of the spec that confines it, unless it is confined already. */
export function confiningPatch({
  paramKind,
  matchConditions,
  matchConstraints,
}: PolicySpec = {}): PolicySpec | undefined {
  const wanted = paramKind ? narrowed(matchConstraints) : matchConstraints;
  const isNarrow = isDeepStrictEqual(wanted, matchConstraints);
  if (isNarrow && matchConditions?.some(({ expression }) => expression === policyConfinement)) return undefined;
  return {
    matchConditions: [{ name: confinementName, expression: policyConfinement }],
    ...(!isNarrow && { matchConstraints: wanted }),
  };
}
