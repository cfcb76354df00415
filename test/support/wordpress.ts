// The example's WordPress, used as its author would: through the ingress, with the password of its manifest.
import { request } from "undici";
import { eventually, type TestCluster } from "./e2e.js";

async function ask({ endpoints }: TestCluster, path: string, { headers = {}, ...options } = {}) {
  const answer = await request(`http://${endpoints.ingress.address}${path}`, {
    headers: { host: "wordpress.shop.default.sendan.test", ...headers },
    reset: true,
    signal: AbortSignal.timeout(10_000),
    ...options,
  });
  return { ...answer, text: await answer.body.text() };
}

export async function isOnFrontPage(cluster: TestCluster, title: string) {
  return (await ask(cluster, "/")).text.includes(title);
}

/** Publishes a post, and returns its title, which no other has. */
export async function publishPost(cluster: TestCluster) {
  await eventually("WordPress", () => isOnFrontPage(cluster, "WordPress on Sendan"));
  const form = { method: "POST", headers: { "content-type": "application/x-www-form-urlencoded" } };
  const login = await ask(cluster, "/wp-login.php", { ...form, body: "log=admin&pwd=example-admin-password" });
  const cookie = [login.headers["set-cookie"]]
    .flat()
    .map((line) => line.split(";")[0])
    .join("; ");
  const nonce = await ask(cluster, "/wp-admin/admin-ajax.php?action=rest-nonce", { headers: { cookie } });
  const title = `Post ${Date.now()}`;
  const { statusCode, text } = await ask(cluster, "/?rest_route=/wp/v2/posts", {
    method: "POST",
    headers: { ...form.headers, cookie, "x-wp-nonce": nonce.text },
    body: String(new URLSearchParams({ title, status: "publish" })),
  });
  if (statusCode !== 201) throw new Error(`WordPress answered ${statusCode}: ${text.slice(0, 300)}`);
  return title;
}
