import { type AccessRequest, AccessRequests } from "../api/access-request.js";
import { type Cluster, clusterId } from "../api/cluster.js";
import { systemNamespace } from "../api/names.js";
import { envelopeKeys, openEnvelope } from "../bootstrap/envelope.js";
import { Failure } from "../errors.js";
import type { Client } from "../kube/client/client.js";
import { canI, whoAmI } from "../kube/client/who-am-i.js";
import { currentCondition } from "../kube/objects/conditions.js";
import { pause } from "../time.js";
import { typedName } from "./session.js";
import type { Access } from "./token-cache.js";

const timeoutMs = 30_000;

/** Asks the manager for a new token. The key that opens its answer never leaves this process. */
export async function requestAccess(client: Client, cluster: Cluster): Promise<Access> {
  const { name, namespace } = cluster.metadata;
  const keys = envelopeKeys();
  const [{ username, groups }, administrator] = await Promise.all([
    whoAmI(client),
    canI(client, { verb: "get", resource: "secrets", namespace: systemNamespace }),
  ]);
  const asked = await client.create(AccessRequests, {
    metadata: { namespace, name: "", generateName: `${name}-` },
    spec: { cluster: name, username, groups: groups?.slice(), administrator, publicKey: keys.publicKey },
  });
  const request = await untilAnswered(client, asked);
  if (!request.status?.answer) {
    throw new Failure(
      `no token for ${name}: ${currentCondition(request).message}.\nSee: sendan describe ${typedName(cluster)}`,
    );
  }
  const { server, ca, envelope, expires } = request.status.answer;
  return { clusterId: clusterId(cluster), server, ca, expires, token: openEnvelope(envelope, keys) };
}

async function untilAnswered(client: Client, asked: AccessRequest): Promise<AccessRequest> {
  const began = Date.now();
  let request = asked;
  while (!request.status?.answer && currentCondition(request).state !== "stalled" && Date.now() - began < timeoutMs) {
    await pause(30 + (Date.now() - began) / 20);
    request = (await client.get(AccessRequests, asked.metadata)) ?? request;
  }
  return request;
}
