import type { Client } from "./client.js";

interface Caller {
  username: string;
  groups?: readonly string[];
}

/** The name and groups by which the server knows this client. */
export async function whoAmI(client: Client): Promise<Caller> {
  const path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
  return (await client.json<{ status: { userInfo: Caller } }>({ method: "POST", path, body: {} })).status.userInfo;
}

/** Whether the server would let this client do that, as `kubectl auth can-i` asks. */
export async function canI(
  client: Client,
  resourceAttributes: { verb: string; group?: string; resource: string; namespace?: string },
): Promise<boolean> {
  const path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
  const body = { spec: { resourceAttributes } };
  return (await client.json<{ status: { allowed: boolean } }>({ method: "POST", path, body })).status.allowed;
}
