// Pod Security's baseline, as an admission policy. Upstream's allows neither a log collector nor `kubectl debug`.
import type { AnyObject } from "../kube/objects/objects.js";
import { elsewhere, membersNamespaces, systemNamespace } from "./guardrail-expressions.js";

export const podSecurityName = "sendan-pod-security";
const apiVersion = "admissionregistration.k8s.io/v1";

const capabilities = [
  ...["AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP"],
  ...["SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "SYS_PTRACE"],
];

/** Those that hold for the pod alone. */
const sysctls = [
  "kernel.shm_rmid_forced",
  ...["ip_local_port_range", "ip_local_reserved_ports", "ip_unprivileged_port_start", "ping_group_range"].map(ipv4),
  ...["syncookies", "keepalive_time", "keepalive_intvl", "keepalive_probes", "fin_timeout", "rmem", "wmem"].map(tcp),
];

function ipv4(setting: string): string {
  return `net.ipv4.${setting}`;
}

function tcp(setting: string): string {
  return ipv4(`tcp_${setting}`);
}

const podSpec = (of: string): string =>
  `(request.kind.kind == 'Pod' ? ${of}.spec : ${of}.spec.?jobTemplate.orValue(${of}).spec.template.spec)`;

const variables = {
  pod: podSpec("object"),
  containers:
    "variables.pod.containers + variables.pod.?initContainers.orValue([]) + variables.pod.?ephemeralContainers.orValue([])",
  contexts: "([variables.pod] + variables.containers).filter(it, has(it.securityContext)).map(it, it.securityContext)",
  hostPaths: "variables.pod.?volumes.orValue([]).filter(it, has(it.hostPath))",
  // A template may also name what addons/guardrails-rewrites.yaml turns into the pods' log folders.
  isTemplate: "request.kind.kind != 'Pod'",
};

/** Each check, and what its failure says. */
const checks: [string, string][] = [
  [
    "![variables.pod.?hostNetwork, variables.pod.?hostPID, variables.pod.?hostIPC].exists(it, it.orValue(false))",
    `hostNetwork, hostPID and hostIPC enter the node. ${elsewhere}`,
  ],
  [
    "!variables.contexts.exists(it, it.?privileged.orValue(false) || it.?windowsOptions.?hostProcess.orValue(false))",
    `a privileged container enters the node. ${elsewhere}`,
  ],
  [
    "variables.hostPaths.all(it, it.hostPath.path.matches('^(/var/log/(pods|containers)/?|/etc/machine-id)$') || " +
      "variables.isTemplate && it.hostPath.path.matches('^/var/(log|lib/docker/containers)/?$'))",
    `of a node's files, a pod may mount only the logs in /var/log/pods and /var/log/containers. ${elsewhere}`,
  ],
  [
    "variables.isTemplate || variables.containers.all(it, it.?volumeMounts.orValue([]).all(mount, " +
      "mount.?readOnly.orValue(false) || !variables.hostPaths.exists(volume, volume.name == mount.name)))",
    "a node's logs may be mounted only with readOnly: true.",
  ],
  [
    "variables.containers.all(it, it.?ports.orValue([]).all(port, port.?hostPort.orValue(0) == 0))",
    "a hostPort takes a port of the node. Use a Service.",
  ],
  [
    `variables.contexts.all(it, it.?capabilities.?add.orValue([]).all(added, added in ${JSON.stringify(capabilities)}))`,
    `a container may add only these capabilities: ${capabilities.join(", ")}.`,
  ],
  [
    `variables.contexts.all(it, it.?sysctls.orValue([]).all(sysctl, sysctl.name in ${JSON.stringify(sysctls)}))`,
    `a pod may set only these sysctls: ${sysctls.join(", ")}.`,
  ],
  [
    "variables.contexts.all(it, it.?procMount.orValue('Default') == 'Default' && " +
      "it.?seccompProfile.?type.orValue('') != 'Unconfined' && it.?appArmorProfile.?type.orValue('') != 'Unconfined' && " +
      "it.?seLinuxOptions.?type.orValue('').matches('^(container_(init_|kvm_|engine_)?t)?$') && " +
      "it.?seLinuxOptions.?user.orValue('') == '' && it.?seLinuxOptions.?role.orValue('') == '') && " +
      "object.metadata.?annotations.orValue({}).all(key, !key.startsWith('container.apparmor.security.beta.kubernetes.io/') || " +
      "object.metadata.annotations[key].matches('^(runtime/default|localhost/.*)?$'))",
    "a container may not leave the confinement of seccomp, AppArmor, SELinux or the masked /proc.",
  ],
];

const resourceRules = [
  {
    apiGroups: ["", "apps", "batch"],
    apiVersions: ["v1"],
    resources: [
      ...["pods", "pods/ephemeralcontainers", "replicationcontrollers"],
      ...["daemonsets", "deployments", "replicasets", "statefulsets", "cronjobs", "jobs"],
    ],
    operations: ["CREATE", "UPDATE"],
  },
];

/**
 * The policy and its binding. They hold whoever asks, since members can enter any pod of their namespaces. They are not
 * in the Addon's file, because a restore writes them into a backup's data too.
 */
export const podSecurityPolicy: AnyObject[] = [
  {
    ...{ apiVersion, kind: "ValidatingAdmissionPolicy", metadata: { name: podSecurityName } },
    spec: {
      matchConstraints: { namespaceSelector: { matchExpressions: membersNamespaces }, resourceRules },
      matchConditions: [
        { name: "in-a-members-namespace", expression: `!request.namespace.matches(${systemNamespace})` },
        {
          name: "pod-changes",
          expression: `request.operation == 'CREATE' || ${podSpec("object")} != ${podSpec("oldObject")}`,
        },
      ],
      variables: Object.entries(variables).map(([name, expression]) => ({ name, expression })),
      validations: checks.map(([expression, message]) => ({ expression, message, reason: "Forbidden" })),
    },
  },
  {
    ...{ apiVersion, kind: "ValidatingAdmissionPolicyBinding", metadata: { name: podSecurityName } },
    spec: { policyName: podSecurityName, validationActions: ["Deny"] },
  },
];
