import { createAuthority, issue } from "../../../src/bootstrap/pki.js";
import { accountWith, binding, deployment, object, reading, rule, stackImages } from "../stack.js";
import { group, lease, reportsGroup } from "./names.js";

const day = 86_400_000;
const name = "greeter";
const metadata = { namespace: name, name };
const admission = "admissionregistration.k8s.io";

function version(name: string, field: string, storage: boolean) {
  const spec = { type: "object", properties: { [field]: { type: "string" } } };
  return { name, served: true, storage, schema: { openAPIV3Schema: { type: "object", properties: { spec } } } };
}

const definition = {
  group,
  scope: "Namespaced",
  names: { kind: "Greeting", plural: "greetings" },
  versions: [version("v1", "text", true), version("v2", "message", false)],
  conversion: {
    strategy: "Webhook",
    webhook: { conversionReviewVersions: ["v1"], clientConfig: { service: { ...metadata, path: "/convert" } } },
  },
};

/** It has no selector. The operator adds its rules. */
const webhook = (path: string) => ({
  name: `${path}.${group}`,
  clientConfig: { service: { ...metadata, path: `/${path}` } },
  failurePolicy: "Fail",
  sideEffects: "None",
  admissionReviewVersions: ["v1"],
});

/** All that installs the operator, in the namespace `greeter`. */
export async function operatorManifests() {
  const authority = await createAuthority(name, day);
  const hosts = [`${name}.${name}.svc`];
  const { cert, key } = await issue(authority, { commonName: name, hosts, usages: ["server"], lifetimeMs: day });
  const inKubeSystem = (name: string) => ({ namespace: "kube-system", name });
  const container = {
    image: stackImages.operator,
    readinessProbe: { tcpSocket: { port: 8443 }, periodSeconds: 1 },
    volumeMounts: [{ name: "tls", mountPath: "/tls" }],
  };
  return [
    ...accountWith(name, [
      rule("", ["secrets"], reading),
      rule(admission, ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"], ["get", "patch"]),
      rule("apiextensions.k8s.io", ["customresourcedefinitions"], ["get", "patch"]),
      rule("apiregistration.k8s.io", ["apiservices"], ["get", "patch"]),
    ]),
    object("rbac.authorization.k8s.io/v1", "Role", lease, {
      rules: [rule("coordination.k8s.io", ["leases"], ["get", "create", "update"])],
    }),
    binding(lease, lease.name, metadata),
    binding(inKubeSystem("greeter-auth-reader"), "extension-apiserver-authentication-reader", metadata),
    object("v1", "Secret", metadata, { stringData: { "ca.crt": authority.cert, "tls.crt": cert, "tls.key": key } }),
    object("v1", "Service", metadata, { spec: { selector: { app: name }, ports: [{ port: 443, targetPort: 8443 }] } }),
    deployment(metadata, container, {
      serviceAccountName: name,
      volumes: [{ name: "tls", secret: { secretName: name } }],
    }),
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", { name: `greetings.${group}` }, { spec: definition }),
    object(`${admission}/v1`, "ValidatingWebhookConfiguration", { name }, { webhooks: [webhook("validate")] }),
    object(
      `${admission}/v1`,
      "MutatingWebhookConfiguration",
      { name },
      { webhooks: ["default", "stamp"].map(webhook) },
    ),
    object(
      "apiregistration.k8s.io/v1",
      "APIService",
      { name: `v1.${reportsGroup}` },
      {
        spec: {
          group: reportsGroup,
          version: "v1",
          service: metadata,
          groupPriorityMinimum: 100,
          versionPriority: 100,
        },
      },
    ),
  ];
}
