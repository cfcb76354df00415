// A Tenant's member inside one of its clusters, with nothing but her own credentials.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Client } from "../../src/kube/client/client.js";
import { loadKubeconfig } from "../../src/kube/client/kubeconfig.js";
import { outputOf } from "./cli.js";
import type { TestPerson } from "./tenants.js";

/** Runs `sendan` as this person, which must succeed. */
export const runAs = (person: TestPerson, line: string, options = {}) =>
  outputOf(person.sendan(line.split(" "), { env: { ...person.env, KUBECACHEDIR: person.folder }, ...options }));

/** Stock kubectl with the person's own kubeconfig for a cluster, and a client that holds the token they have now. */
export async function enter(person: TestPerson, cluster: string) {
  const path = join(person.folder, `${cluster}.kubeconfig`);
  await writeFile(path, await runAs(person, `kubeconfig ${cluster}`));
  const kubectl = (words: string[], options = {}) =>
    person.kubectl(["--kubeconfig", path, ...words], { reject: true, ...options });
  process.env.KUBECACHEDIR = person.folder;
  const { server, credentials } = loadKubeconfig({ path }).connection;
  const held = await credentials();
  return { path, kubectl, token: held.token, client: new Client({ server, credentials: () => held }) };
}
