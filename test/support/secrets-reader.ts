// An owner who keeps asking for every Secret of her cluster, present and past.
import { systemNames } from "../../src/api/guardrails.js";
import { needsSealing } from "../../src/bootstrap/sealed-secrets.js";
import { requestAccess } from "../../src/client/access.js";
import { Client } from "../../src/kube/client/client.js";
import { loadKubeconfig } from "../../src/kube/client/kubeconfig.js";
import { hasCode } from "../../src/kube/client/transport.js";
import { namespacedName } from "../../src/kube/objects/objects.js";
import { pause } from "../../src/time.js";
import type { TestCluster } from "./e2e.js";
import type { TestPerson } from "./tenants.js";

const allSecrets = (client: Client, query = {}) => client.json({ path: "/api/v1/secrets", query, timeoutMs: 5000 });

const plainIn = ({ items }) =>
  items
    .filter((secret) => systemNames.test(secret.metadata.namespace) && needsSealing(secret))
    .map(({ metadata }) => namespacedName(metadata));

/** `answers` has each change between "refused" and "listed". `read` has the system's plain Secrets that she was shown. */
export function keepReadingSecrets(owner: TestPerson, cluster: TestCluster) {
  const seen = { answers: [] as string[], existed: new Set<string>(), read: new Set<string>() };
  const note = (answer: string) => seen.answers.at(-1) === answer || seen.answers.push(answer);
  const { server, credentials } = loadKubeconfig({ path: cluster.kubeconfig }).connection;
  let token: string | undefined;
  let lastPlainVersion: string | undefined;
  const client = new Client({ server, credentials: async () => ({ ca: (await credentials()).ca, token }) });

  async function readOnce() {
    const truth = await allSecrets(cluster.client);
    for (const name of plainIn(truth)) seen.existed.add(name);
    if (plainIn(truth).length > 0) lastPlainVersion = truth.metadata.resourceVersion;
    token ??= (await requestAccess(owner.client, await cluster.get())).token;
    for (const query of [{}, { resourceVersion: lastPlainVersion, resourceVersionMatch: "Exact" }]) {
      for (const name of plainIn(await allSecrets(client, query))) seen.read.add(name);
      note("listed");
    }
  }

  const done = new AbortController();
  const reading = (async () => {
    while (!done.signal.aborted) {
      await readOnce().catch((error) => {
        if (hasCode(error, 401)) token = undefined;
        if (hasCode(error, 403)) note("refused");
      });
      await pause(500, done.signal);
    }
    await client.close();
  })();
  async function stop() {
    done.abort();
    await reading;
  }
  return { seen, stop };
}
