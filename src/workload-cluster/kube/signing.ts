import { joinUser } from "../../bootstrap/node.js";
import { type CertificateRequest, sign } from "../../bootstrap/pki.js";
import { messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import { type SigningRequest, SigningRequests } from "../../kube/objects/kinds.js";
import type { ClusterAccess, Joiner } from "../workload-cluster.js";

/**
 * The certificate that this request may have, if it comes from this machine. The names are the machine's own, whatever
 * the request asks for, so neither stolen user data nor a kubelet can pass for another node. The certificate in the
 * user data earns only the client certificate, and only while the machine may join.
 */
export function entitlement(
  { spec }: SigningRequest,
  joiner: Joiner,
  mayJoin: boolean,
): Omit<CertificateRequest, "lifetimeMs"> | undefined {
  const node = { commonName: `system:node:${joiner.name}`, organization: "system:nodes" };
  const asNode = spec.username === node.commonName;
  const asJoiner = mayJoin && spec.username === joinUser(joiner);
  if (spec.signerName === "kubernetes.io/kube-apiserver-client-kubelet" && (asNode || asJoiner)) {
    return { ...node, usages: ["client"] };
  }
  if (spec.signerName === "kubernetes.io/kubelet-serving" && asNode) {
    return { ...node, usages: ["server"], hosts: [joiner.name, joiner.address] };
  }
  return undefined;
}

export function isOpen({ status }: SigningRequest): boolean {
  return !status?.certificate && !status?.conditions?.some(({ type }) => type === "Denied" || type === "Failed");
}

/** Approves and signs the request, or denies one that cannot be read. Returns the request as it then stands. */
export async function answer(
  client: Client,
  access: ClusterAccess,
  request: SigningRequest,
  joiner: Joiner,
  mayJoin: boolean,
): Promise<SigningRequest> {
  const conclude = (type: string, message: string): Promise<SigningRequest> => {
    const status = { conditions: [{ type, status: "True", reason: "Sendan", message }] };
    return client.patch(SigningRequests, request.metadata, { status }, { subresource: "approval" });
  };
  const allowed = entitlement(request, joiner, mayJoin);
  if (!allowed) return request;
  const { cluster } = await access.authorities();
  let pem: string;
  try {
    const asked = Buffer.from(request.spec.request, "base64").toString();
    pem = await sign(cluster, asked, { ...allowed, lifetimeMs: access.certificateLifetimeMs });
  } catch (error) {
    return conclude("Denied", messageOf(error));
  }
  if (!request.status?.conditions?.length) await conclude("Approved", `for the machine ${joiner.name}`);
  const status = { certificate: Buffer.from(pem).toString("base64") };
  return client.patch(SigningRequests, request.metadata, { status }, { subresource: "status" });
}
