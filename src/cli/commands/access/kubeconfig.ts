import { adminKubeconfig, isInstalled, ownKubeconfig } from "../../../client/kubeconfig.js";
import { type ManagerOptions, withCluster, withManager } from "../../../client/session.js";
import { InputError } from "../../../errors.js";
import { note } from "../../output.js";

type Options = ManagerOptions & { admin?: boolean; manager?: boolean };

export async function printKubeconfig(name: string | undefined, options: Options): Promise<void> {
  if (Boolean(name) === Boolean(options.manager)) {
    throw new InputError("Name one cluster, or give --manager. For example: sendan kubeconfig shop");
  }
  console.log((await (name ? forCluster(name, options) : forManager(options))).trimEnd());
  if (name && !options.admin && !isInstalled()) {
    note("This sendan is not on PATH, so the kubeconfig names its files and works only on this computer.");
    note("For one that works on any, install it (npm pack, then npm install --global sendan-*.tgz) and ask again.");
  }
}

function forCluster(name: string, options: Options): Promise<string> {
  const issue = options.admin ? adminKubeconfig : ownKubeconfig;
  return withCluster(name, options, (cluster, client) => issue(client, cluster, options));
}

async function forManager({ managerKubeconfig }: Options): Promise<string> {
  if (managerKubeconfig) throw new InputError(`The manager's kubeconfig is ${managerKubeconfig}. Use that file.`);
  const { issueKubeconfig } = await import("../../../manager/embedded/people.js");
  return withManager({}, ({ client }) => issueKubeconfig(client));
}
