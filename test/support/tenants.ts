// Tenants, and the people in them. `admin` is a client of the manager, as its administrator.
import { mkdtemp, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll } from "vitest";
import { Tenants } from "../../src/api/tenant.js";
import { removeTree } from "../../src/host/files.js";
import { kubernetesPrograms } from "../../src/host/programs.js";
import { managerVersion } from "../../src/images/versions.js";
import { Client } from "../../src/kube/client/client.js";
import { loadKubeconfig } from "../../src/kube/client/kubeconfig.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { issuePersonalKubeconfig, tenantsNaming } from "../../src/manager/embedded/people.js";
import { parseDuration, waitFor } from "../../src/time.js";
import { sendan } from "./cli.js";

/** Waits as long as kubectl does, which is until the API server gives up. */
class PatientClient extends Client {
  override json(call) {
    return super.json({ timeoutMs: 60_000, ...call });
  }
}

const cleanUps: (() => Promise<unknown>)[] = [];
afterAll(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

/** Makes the Tenant, or gives it this spec, and waits until its controller has acted on that. */
export async function makeTenant(admin: Client, name: string, spec: object) {
  await admin.apply(Tenants, { metadata: { name }, spec });
  return waitFor(`the Tenant ${name} to be ready`, async () => {
    const tenant = await admin.get(Tenants, { name });
    const { state, message } = currentCondition(tenant);
    if (state !== "ready") throw new Error(message);
    return tenant;
  });
}

export async function removeTenant(admin: Client, name: string) {
  await admin.delete(Tenants, { name });
  await waitFor(`the Tenant ${name} to go`, async () => !(await admin.get(Tenants, { name })), { timeoutMs: 180_000 });
}

export type TestPerson = Awaited<ReturnType<typeof holderOf>>;

/** Somebody with a manager kubeconfig, as `sendan person kubeconfig` prints it. */
export async function personFor(admin: Client, username: string, { groups = [], namespace = undefined } = {}) {
  namespace ??= (await tenantsNaming(admin, { username, groups }))[0];
  const person = await holderOf(
    await issuePersonalKubeconfig(admin, { username, groups }, { lifetimeMs: parseDuration("1h"), namespace }),
  );
  await waitFor(`${username} to be let in`, () => person.client.text({ path: "/api" }));
  return person;
}

/** Somebody who has this kubeconfig and nothing else. A command that fails is an outcome like any other. */
export async function holderOf(text: string) {
  const folder = await mkdtemp(join(tmpdir(), "sendan-person-"));
  const kubeconfig = join(folder, "manager.kubeconfig");
  await writeFile(kubeconfig, text, { mode: 0o600 });
  const client = new PatientClient(loadKubeconfig({ path: kubeconfig }).connection);
  cleanUps.push(() => client.close().then(() => removeTree(folder)));
  const env = { SENDAN_KUBECONFIG: kubeconfig, SENDAN_HOME: join(folder, "no-manager") };
  const program = join(await kubernetesPrograms(managerVersion), "kubectl");
  return {
    kubeconfig,
    folder,
    env,
    client,
    sendan: (args: string[], options = {}) => sendan(args, { env, ...options }),
    kubectl: (args: string[], options = {}) =>
      execa(program, args, { env: { KUBECONFIG: kubeconfig, KUBECACHEDIR: folder }, reject: false, ...options }),
  };
}
