import { describe, expect, it } from "vitest";
import { removedBy } from "../../api/deprecations.js";
import { nodeState, podState } from "./node-state.js";
import { deprecatedApisIn } from "./removed-apis.js";
import { entitlement } from "./signing.js";

describe("deprecatedApisIn", () => {
  const series = (group, version, resource, removed) =>
    `apiserver_requested_deprecated_apis{group="${group}",removed_release="${removed}",resource="${resource}",subresource="",version="${version}"} 1`;
  const metrics = [
    "# TYPE apiserver_requested_deprecated_apis gauge",
    series("", "v1", "endpoints", ""),
    series("admissionregistration.k8s.io", "v1beta1", "validatingadmissionpolicies", "1.34"),
    series("admissionregistration.k8s.io", "v1beta1", "validatingadmissionpolicies", "1.34"),
    series("resource.k8s.io", "v1beta1", "deviceclasses", "1.38"),
  ].join("\n");

  it.each([
    ["1.33.4", []],
    ["1.34.3", ["admissionregistration.k8s.io/v1beta1 validatingadmissionpolicies"]],
  ])("names once what %s no longer serves, and not what is merely deprecated", (version, expected) => {
    expect(removedBy(version, deprecatedApisIn(metrics))).toEqual(expected);
  });
});

describe("nodeState", () => {
  it.each([
    [
      { Ready: "True", MemoryPressure: "False" },
      { ready: true, silent: false, fault: undefined },
    ],
    [
      { Ready: "True", DiskPressure: "True" },
      { ready: true, silent: false, fault: undefined, pressure: { type: "DiskPressure", since: 5000 } },
    ],
    [{ Ready: "True", KernelDeadlock: "True" }, { fault: "its Node reports KernelDeadlock" }],
    [{ Ready: "False" }, { ready: false, silent: false, fault: "its Node is not Ready: why" }],
    [{ Ready: "Unknown" }, { ready: false, silent: true, fault: "its kubelet has stopped reporting" }],
  ])("reads %j", (statuses, expected) => {
    const conditions = Object.entries(statuses).map(([type, status]) => ({
      type,
      status,
      message: "why",
      lastTransitionTime: "1970-01-01T00:00:05Z",
    }));
    expect(nodeState({ metadata: { name: "node" }, status: { conditions } })).toMatchObject(expected);
  });

  it("says plainly that a new Node has no pod network yet", () => {
    const message = "container runtime network not ready: NetworkReady=false message: cni plugin not initialized";
    const node = { metadata: { name: "node" }, status: { conditions: [{ type: "Ready", status: "False", message }] } };
    expect(nodeState(node).fault).toBe("its Node is waiting for the pod network");
  });
});

describe("podState", () => {
  const at = (seconds) => new Date(seconds * 1000).toISOString();
  const node = {
    metadata: { name: "node" },
    spec: { taints: [{ key: "node.kubernetes.io/unschedulable", timeAdded: at(100) }] },
  };
  const read = ({ metadata, ...rest }) =>
    podState({ metadata: { name: "pod", creationTimestamp: at(0), ...metadata }, ...rest }, node, 200_000);
  const of = (kind, annotations = {}) => ({ metadata: { annotations, ownerReferences: [{ kind, controller: true }] } });
  const daemon = { ownerReferences: [{ kind: "DaemonSet" }] };

  it.each([
    ["an ordinary pod", {}, { stays: false, terminating: false }],
    [
      "a pod that was scheduled as the cordon fell",
      { metadata: { creationTimestamp: at(101) } },
      { stays: false, cameLateAt: undefined },
    ],
    ["a pod that came well after it", { metadata: { creationTimestamp: at(150) } }, { cameLateAt: at(150) }],
    ["a pod with no controller", {}, { mustFinish: "has no controller to make it again" }],
    ["a Job's pod", of("Job"), { mustFinish: "would lose its Job's work" }],
    ["a Job's pod that may be evicted", of("Job", { "sendan.dev/safe-to-evict": "true" }), { mustFinish: undefined }],
    ["a Deployment's pod", of("ReplicaSet"), { mustFinish: undefined }],
    [
      "a Deployment's pod that may not",
      of("ReplicaSet", { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" }),
      { mustFinish: "is marked as not safe to evict" },
    ],
    ["a pod within its grace period", { metadata: { deletionTimestamp: at(190) } }, { terminating: true }],
    ["a daemon", { metadata: daemon }, { stays: true, staysToTheEnd: false }],
    [
      "a daemon that tolerates all",
      { metadata: daemon, spec: { tolerations: [{ operator: "Exists" }] } },
      { staysToTheEnd: true },
    ],
  ])("counts %s", (_, pod, expected) => {
    expect(read(pod)).toMatchObject(expected);
  });

  it.each([
    ["a finished pod", { status: { phase: "Succeeded" } }],
    ["a pod that only a finalizer holds", { metadata: { deletionTimestamp: at(120) } }],
  ])("lets no drain wait for %s", (_, pod) => {
    expect(read(pod)).toBeUndefined();
  });
});

describe("entitlement", () => {
  const joiner = { name: "shop-main-1", address: "10.0.0.9", id: "first" };
  const [client, serving] = ["kubernetes.io/kube-apiserver-client-kubelet", "kubernetes.io/kubelet-serving"];
  const own = { commonName: "system:node:shop-main-1", organization: "system:nodes" };

  it.each([
    ["system:sendan-join:shop-main-1:first", client, { ...own, usages: ["client"] }],
    ["system:node:shop-main-1", client, { ...own, usages: ["client"] }],
    ["system:node:shop-main-1", serving, { ...own, usages: ["server"], hosts: ["shop-main-1", "10.0.0.9"] }],
    ["system:sendan-join:shop-main-1:first", serving, undefined],
    ["system:sendan-join:shop-main-1:earlier", client, undefined],
    ["system:node:shop-main-2", serving, undefined],
    ["system:node:shop-main-1", "kubernetes.io/kube-apiserver-client", undefined],
  ])("answers %s, who asks %s", (username, signerName, expected) => {
    expect(entitlement({ spec: { username, signerName } }, joiner, true)).toEqual(expected);
  });

  it("gives nothing for a machine's user data once it has joined", () => {
    const spec = { username: "system:sendan-join:shop-main-1:first", signerName: client };
    expect(entitlement({ spec }, joiner, false)).toBeUndefined();
  });
});
