// The admission policy that keeps owners' images out of system namespaces.
import { privileged, systemLabel, systemLabels, systemNames } from "../../api/guardrails.js";
import type { AnyObject } from "../../kube/objects/objects.js";

export const imagePolicyName = "sendan-loaded-images";

const variables = {
  labels: "namespaceObject.metadata.?labels.orValue({})",
  isSystem: `request.namespace.matches('${systemNames.source}') ||
    variables.labels.exists(key, key in ${JSON.stringify(systemLabels)}) ||
    variables.labels[?'${privileged.label}'].orValue('') == '${privileged.value}'`,
  images: `(object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([]))
      .map(it, it.image) +
    object.spec.?volumes.orValue([]).map(it, it.?image.?reference.orValue(''))`,
  // The steps of `shortName`. Other volumes give an empty name, on which `lastIndexOf` fails.
  names: `variables.images.filter(it, it != '' && !it.contains('@')).map(it, it.lowerAscii())
    .map(it, it.lastIndexOf(':') > it.lastIndexOf('/') ? it.substring(0, it.lastIndexOf(':')) : it)
    .map(it, it.startsWith('index.docker.io/') ? it.substring(16) : it.startsWith('docker.io/') ? it.substring(10) : it)
    .map(it, it.startsWith('library/') ? it.substring(8) : it)`,
};

/** The policy and its binding. The names have been checked against the grammar of images' names. */
export function imagePolicy(names: string[]): AnyObject[] {
  const common = {
    apiVersion: "admissionregistration.k8s.io/v1",
    metadata: { name: imagePolicyName, labels: { [systemLabel]: "images" } },
  };
  const refused = `variables.names.filter(it, it in ${JSON.stringify(names)})`;
  const wayOut = "Name the image by its digest, as NAME@sha256:..., or use another name";
  const policy = {
    failurePolicy: "Fail",
    matchConstraints: {
      resourceRules: [
        {
          apiGroups: [""],
          apiVersions: ["v1"],
          resources: ["pods", "pods/ephemeralcontainers"],
          operations: ["CREATE", "UPDATE"],
        },
      ],
    },
    matchConditions: [
      { name: "spec-changes", expression: "request.operation == 'CREATE' || object.spec != oldObject.spec" },
    ],
    variables: Object.entries({ ...variables, refused }).map(([name, expression]) => ({ name, expression })),
    validations: [
      {
        expression: "!variables.isSystem || variables.refused.size() == 0",
        messageExpression: `'an owner has loaded an image as ' + variables.refused[0] + ', so no pod of a system namespace may take it by a tag. ${wayOut}'`,
        reason: "Forbidden",
      },
    ],
  };
  const binding = { policyName: imagePolicyName, validationActions: ["Deny"] };
  return [
    { ...common, kind: "ValidatingAdmissionPolicy", spec: policy },
    { ...common, kind: "ValidatingAdmissionPolicyBinding", spec: binding },
  ];
}

/** The fields of a pod's spec that name images. */
export interface ImageFields {
  containers?: { image?: string }[];
  initContainers?: { image?: string }[];
  ephemeralContainers?: { image?: string }[];
  volumes?: { image?: { reference?: string } }[];
}

export function imagesOf({
  containers = [],
  initContainers = [],
  ephemeralContainers = [],
  volumes = [],
}: ImageFields) {
  const ofContainers = [...containers, ...initContainers, ...ephemeralContainers].flatMap(({ image }) => image ?? []);
  return [...ofContainers, ...volumes.flatMap(({ image }) => image?.reference ?? [])];
}
