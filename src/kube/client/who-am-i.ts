import type { Client } from "./client.js";

interface Caller {
  username: string;
  groups?: readonly string[];
}

/** Whom the server takes this client for. */
export async function whoAmI(client: Client): Promise<Caller> {
  const path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
  return (await client.json<{ status: { userInfo: Caller } }>({ method: "POST", path, body: {} })).status.userInfo;
}
